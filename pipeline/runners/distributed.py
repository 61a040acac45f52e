"""`runner=distributed`: under torchrun, each rank runs the serial loop on its share of the envs."""

import os

from pipeline.config.schema import CoreConfig, DistributedRunnerConfig
from pipeline.errors import ConfigError
from pipeline.runners.serial import SerialRunner
from pipeline.system.process_group import ProcessGroup


class DistributedRunner(SerialRunner):
    def __init__(self, config: CoreConfig) -> None:
        if not {"RANK", "WORLD_SIZE"} <= os.environ.keys():
            raise ConfigError(
                "runner=distributed runs under torchrun: "
                "paceline torchrun --nproc-per-node 2 -m entry.onpolicy runner=distributed ..."
            )
        assert isinstance(config.runner, DistributedRunnerConfig)
        self._timeout_seconds = config.runner.timeout_seconds
        self._may_use_gpu = config.device != "cpu"
        self.rank = int(os.environ["RANK"])
        self.ranks = int(os.environ["WORLD_SIZE"])
        if config.collector.env_num < self.ranks:
            raise ConfigError(
                f"The {self.ranks} ranks divide collector.env_num ({config.collector.env_num}) "
                "among them, so it must be at least that many."
            )

    def join_group(self) -> ProcessGroup:
        from pipeline.system.torch_group import TorchProcessGroup

        return TorchProcessGroup(self._timeout_seconds, self._may_use_gpu)
