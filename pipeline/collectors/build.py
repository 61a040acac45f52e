"""The collector that a config asks for."""

from pipeline.collectors.collector import Collector, CollectorSetup
from pipeline.collectors.exploration import EXPLORATIONS, WarmUp
from pipeline.collectors.game import GameCollector
from pipeline.config.parts import part_class
from pipeline.config.schema import Config
from pipeline.envs.managers.manager import EnvManager
from pipeline.models.build import Networks
from pipeline.models.compile_choice import compile_choice
from pipeline.models.game import GameModel
from pipeline.models.model import Model


def build_collector(config: Config, envs: EnvManager, model: Networks) -> Collector:
    if isinstance(model, GameModel):
        return GameCollector(config, envs, model, _setup(config, model.models[0]))
    collector_class = part_class("collector", config.collector)
    return collector_class(config.collector, envs, model.actor, _setup(config, model))


def _setup(config: Config, model: Model) -> CollectorSetup:
    actor = model.actor
    warm_up = WarmUp(steps=config.learner.warm_up_steps, is_trained=config.init_from is not None)
    exploration_class = EXPLORATIONS[config.policy_class.exploration_type]
    return CollectorSetup(
        seed=config.seed,
        exploration=exploration_class(config.policy, actor, warm_up),
        is_for_replay=config.learner.needs_raw_obs,
        compile_choice=compile_choice(config, model),
        model=model,
    )
