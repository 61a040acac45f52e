"""`env_manager=auto`: `subprocess`, unless the env can step many copies itself."""

from dataclasses import replace
from typing import Any

from pipeline.envs.managers.subprocess import SubprocessManager
from pipeline.envs.source import EnvSource


class AutoManager(SubprocessManager):
    @classmethod
    def resolve(cls, config: Any, source: EnvSource) -> Any:
        native = source.spec.vector_entry_point is not None and not source.is_wrapped
        return replace(config, type="vector") if native or not source.spec.entry_point else config
