"""`env_manager=auto`: the fastest manager that gives just what the env itself gives."""

from dataclasses import replace

from pipeline.config.schema import ManagerConfig
from pipeline.envs.managers.subprocess import SubprocessManager
from pipeline.envs.mujoco.choice import has_batched_task, why_not_batched
from pipeline.envs.source import EnvSource


class AutoManager(SubprocessManager):
    """Never built: `resolve` always names another manager."""

    @classmethod
    def resolve(cls, config: ManagerConfig, source: EnvSource) -> tuple[ManagerConfig, str]:
        if not source.spec.entry_point:  # it exists only as a vector env
            return replace(config, type="vector"), ""
        note = ""
        if has_batched_task(source):
            obstacle = why_not_batched(source)
            if obstacle is None:
                return replace(config, type="batched"), ""
            note = f"Not batched: {obstacle}."
        if source.spec.vector_entry_point is not None:
            if not source.is_wrapped:
                return replace(config, type="vector"), ""
            note = "Not vector: env.wrappers and env.train_wrappers apply to single envs."
        plain, why_no_workers = super().resolve(replace(config, type="subprocess"), source)
        return plain, why_no_workers or note
