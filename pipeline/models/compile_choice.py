"""What `learner.compile` comes to. `auto` goes by the config alone, and never by a clock."""

from pipeline.compiler.compiler import Choice
from pipeline.config.schema import Config, SampleCollectorConfig
from pipeline.models.compute import is_large
from pipeline.models.model import Model

# Compiling takes a few seconds with an empty cache, and saves a millisecond or two a step.
_FEWEST_STEPS = 1000
# A user's code is recorded for each rollout, once for each size of minibatch. Each recording costs
# about ten eager calls.
_FEWEST_CALLS_A_RECORDING = 32
_LARGEST_IRREGULAR_BATCH = 512


def compile_choice(config: Config, model: Model) -> Choice:
    if model.device.type != "cpu":
        return Choice(setting=False, compiles=False)
    setting = config.learner.compile
    if setting != "auto":
        return Choice(setting, compiles=setting, updates_user_code=True, acts_with_user_code=True)
    collector = config.collector
    if not isinstance(collector, SampleCollectorConfig):
        return Choice(setting, compiles=_pays(config, model))
    steps = config.learner.steps_within(collector.n_sample) - config.learner.steps_within(0)
    return Choice(
        setting,
        compiles=_pays(config, model),
        updates_user_code=steps >= _FEWEST_CALLS_A_RECORDING,
        acts_with_user_code=collector.rollout_length >= _FEWEST_CALLS_A_RECORDING,
    )


def _pays(config: Config, model: Model) -> bool:
    if is_large(model):  # its time goes into arithmetic, which torch does well
        return False
    # Each size of minibatch is recorded once, and whole episodes give any size up to the largest.
    if config.collector.kind == "episode" and config.learner.batch_size > _LARGEST_IRREGULAR_BATCH:
        return False
    return config.learner.steps_within(config.budget) >= _FEWEST_STEPS
