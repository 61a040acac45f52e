"""What `learner.compile` comes to. `auto` goes by the config alone, and never by a clock."""

from pipeline.compiler.compiler import Choice
from pipeline.config.schema import Config
from pipeline.models.compute import is_large
from pipeline.models.model import Model

# Compiling takes a few seconds with an empty cache, and saves a millisecond or two a step.
_FEWEST_STEPS = 2000
_LARGEST_IRREGULAR_BATCH = 512


def compile_choice(config: Config, model: Model) -> Choice:
    if model.device.type != "cpu":
        return Choice(setting=False, compiles=False)
    setting = config.learner.compile
    return Choice(setting, compiles=_pays(config, model) if setting == "auto" else setting)


def _pays(config: Config, model: Model) -> bool:
    if is_large(model):  # its time goes into arithmetic, which torch does well
        return False
    # Each size of minibatch is recorded once, and whole episodes give any size up to the largest.
    if config.collector.kind == "episode" and config.learner.batch_size > _LARGEST_IRREGULAR_BATCH:
        return False
    return config.learner.steps_within(config.budget) >= _FEWEST_STEPS
