"""`runner=parallel`: another process collects the next rollout while this one learns."""

from collections.abc import Callable
from typing import Any

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.runners.serial import SerialRunner


class ParallelRunner(SerialRunner):
    def start_collector(self, config: Config, envs: EnvFactory, indices: range, model: Any) -> Any:
        from pipeline.collectors.background import BackgroundCollector
        from pipeline.collectors.collector import Collector, build_collector
        from pipeline.models.build import build_model

        def build(learner_is_busy: Callable[[], bool]) -> Collector:
            own_model = build_model(config, envs.layout, config.device)
            return build_collector(config, envs.build(indices, learner_is_busy), own_model)

        return BackgroundCollector(build, model)
