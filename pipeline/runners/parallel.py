"""`runner=parallel`: another process collects the next rollout while this one learns."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.runners.serial import SerialRunner
from pipeline.system.messages import logger
from pipeline.system.processes import can_start_children

if TYPE_CHECKING:  # a runner checks its launch before the slow import of torch
    from pipeline.collectors.background import BackgroundCollector
    from pipeline.collectors.collector import Collector
    from pipeline.models.build import Networks


class ParallelRunner(SerialRunner):
    def start_collector(
        self, config: Config, envs: EnvFactory, indices: range, model: "Networks"
    ) -> "Collector | BackgroundCollector":
        if not can_start_children():
            logger.warning("This system has no worker processes, so the run uses only this one.")
            return super().start_collector(config, envs, indices, model)
        from pipeline.collectors.background import BackgroundCollector
        from pipeline.collectors.build import build_collector
        from pipeline.models.build import build_networks

        def build(learner_is_busy: Callable[[], bool]) -> tuple["Collector", "Networks"]:
            own_model = build_networks(config, envs.layout, config.device)
            manager = envs.build(indices, learner_is_busy)
            return build_collector(config, manager, own_model), own_model

        return BackgroundCollector(build, model)
