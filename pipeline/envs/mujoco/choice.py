"""Whether an env has a batched task that equals it exactly, and making that task."""

import contextlib
import inspect
import pkgutil
import sys
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from pipeline.envs.source import EnvSource, attributed_to

if TYPE_CHECKING:  # other envs should not wait for MuJoCo's import
    from pipeline.envs.mujoco.task import MujocoTask

_REWRITES = {  # by the entry point of the env that each one equals
    f"gymnasium.envs.mujoco.{module}_v5:{task.partition(':')[2]}Env": f"{__package__}.{task}"
    for module, task in {
        "ant": "locomotion:Ant",
        "half_cheetah": "locomotion:HalfCheetah",
        "hopper": "locomotion:Hopper",
        "humanoid": "locomotion:Humanoid",
        "humanoidstandup": "locomotion:HumanoidStandup",
        "inverted_double_pendulum": "pendulums:InvertedDoublePendulum",
        "inverted_pendulum": "pendulums:InvertedPendulum",
        "pusher": "arms:Pusher",
        "reacher": "arms:Reacher",
        "swimmer": "locomotion:Swimmer",
        "walker2d": "locomotion:Walker2d",
    }.items()
}
_COMPARED_STEPS = 10


def has_batched_task(source: EnvSource) -> bool:
    """Whether the env is a `MujocoTask`, or one of Gymnasium's that we have rewritten as one."""
    with attributed_to(source.spec.id, "construction"):
        if source.entry_point in _REWRITES:
            return True
        creator = _creator(source)
    module = sys.modules.get(f"{__package__}.task")  # loaded, if the env derives from its class
    if module is None or not isinstance(creator, type):
        return False
    return issubclass(creator, module.MujocoTask)


def why_not_batched(source: EnvSource) -> str | None:
    """None if the batched manager would give just what the env itself gives."""
    if not has_batched_task(source):
        name = "a function" if inspect.isfunction(_creator(source)) else source.entry_point
        env_id = source.config.id if source.config.is_from_python else source.spec.id
        return f"that is for MuJoCo v5 tasks and pipeline.MujocoTask, not {env_id} ({name})"
    with attributed_to(source.spec.id, "construction"):
        is_stock = source.entry_point in _REWRITES
        if not is_stock and (reason := _why_single(_creator(source))):
            return reason
        if source.is_wrapped:
            return "env.wrappers and env.train_wrappers apply to single envs"
        if not source.config.seed_every_reset:
            return "env.seed_every_reset=false applies to single envs"
        if source.all_kwargs.get("render_mode") == "human":
            return "env.kwargs.render_mode=human needs single envs"
        if is_stock and not _equals_gymnasium(source):
            return "with these options or patches, the env differs from our rewrite of it"
        if not is_stock:
            from pipeline.envs.mujoco.rehearsal import why_rows_interfere

            return why_rows_interfere(lambda: make_task(source, count=2))
    return None


def make_task(source: EnvSource, count: int = 1, threads: int = 1) -> "MujocoTask":
    from pipeline.envs.mujoco.task import batched

    if source.entry_point not in _REWRITES:
        with batched(_creator(source), count, threads):
            return cast("MujocoTask", source.make().unwrapped)
    rewrite = pkgutil.resolve_name(_REWRITES[source.entry_point])
    with contextlib.closing(source.make().unwrapped) as env, batched(rewrite, count, threads):
        parameters = inspect.signature(type(env)).parameters
        defaults = {name: parameter.default for name, parameter in parameters.items()}
        return rewrite(env, SimpleNamespace(**(defaults | source.all_kwargs)))


def _creator(source: EnvSource) -> Any:
    creator = source.spec.entry_point
    if isinstance(creator, str) and not creator.startswith("gymnasium."):
        return pkgutil.resolve_name(creator)
    return creator


def _why_single(creator: type) -> str | None:
    """What in a user's task works only for a single env."""
    from pipeline.envs.mujoco.task import MujocoTask

    for name in ("step", "reset"):
        if getattr(creator, name) is not getattr(MujocoTask, name):
            return f"{creator.__name__} has a {name} method of its own, for single envs"
    if hasattr(creator, "action_masks"):
        return "action_masks() is for single envs: put 'action_mask' in a dict observation"
    return None


def _equals_gymnasium(source: EnvSource) -> bool:
    """An unusual model or option, a patched method or a later Gymnasium may all break that."""
    with contextlib.closing(source.make()) as env, contextlib.closing(make_task(source)) as task:
        env.action_space.seed(0)
        pairs: list[tuple[tuple, tuple]] = [(env.reset(seed=0)[:1], task.reset(seed=0)[:1])]
        for _ in range(_COMPARED_STEPS):
            action = env.action_space.sample()
            pairs.append((env.step(action)[:3], task.step(action)[:3]))
    return all(
        np.shape(ours) == np.shape(theirs) and np.allclose(ours, theirs, rtol=0, atol=1e-9)
        for results in pairs
        for theirs, ours in zip(*results, strict=True)
    )
