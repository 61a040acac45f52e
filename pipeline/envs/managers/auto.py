"""`env_manager=auto`: the fastest manager that gives just what the env itself gives."""

from dataclasses import replace
from typing import Any

from pipeline.envs.managers.subprocess import SubprocessManager
from pipeline.envs.mujoco.choice import why_not_batched
from pipeline.envs.source import EnvSource


class AutoManager(SubprocessManager):
    @classmethod
    def resolve(cls, config: Any, source: EnvSource) -> tuple[Any, str]:
        if not source.spec.entry_point:
            return replace(config, type="vector"), ""
        if (reason := why_not_batched(source)) is None:
            return replace(config, type="batched"), ""
        if source.spec.vector_entry_point is None:
            reason = f"Not batched: {reason}. Nor has it a vector entry point."
        elif source.is_wrapped:
            reason = "Not vector: env.wrappers and env.train_wrappers apply to single envs."
        else:
            return replace(config, type="vector"), ""
        plain, note = super().resolve(replace(config, type="subprocess"), source)
        return plain, reason if plain.type == "subprocess" else note
