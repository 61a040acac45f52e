"""`runner=serial`: collect, then learn, in one process. The other runners differ from this one."""

import os
from typing import TYPE_CHECKING

from pipeline.config.schema import Config, CoreConfig
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError
from pipeline.system.process_group import ProcessGroup

if TYPE_CHECKING:  # a runner checks its launch before the slow import of torch
    from pipeline.collectors.background import BackgroundCollector
    from pipeline.collectors.collector import Collector
    from pipeline.models.build import Networks


class SerialRunner:
    rank = 0
    ranks = 1

    def __init__(self, config: CoreConfig) -> None:
        if int(os.environ.get("WORLD_SIZE", 0)) > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            raise ConfigError("Under torchrun, use runner=distributed.")

    def join_group(self) -> ProcessGroup:
        return ProcessGroup()

    def start_collector(
        self, config: Config, envs: EnvFactory, indices: range, model: "Networks"
    ) -> "Collector | BackgroundCollector":
        from pipeline.collectors.build import build_collector

        return build_collector(config, envs.build(indices), model)
