"""The state of a `MujocoTask` in format 1, which only the built task can complete."""

from typing import Any

import numpy as np

from pipeline.envs.mujoco.task import MujocoTask


def upgrade_task_state(
    saved: dict[str, Any], task: MujocoTask, first_weights: dict[str, float]
) -> dict[str, Any]:
    """Return the state in today's format. For format 1, that puts the new task into it.

    Format 1 has the physics, and the arrays and numbers that were directly on `self`. The rest
    stays as in a new task, as it did in the release.
    """
    if "numbers" not in saved:
        return saved
    sim = task.sim
    new = sim.state_dict()
    fields = {"physics": saved["physics"], "varied": saved["varied"], "derived": saved["derived"]}
    if "constants" in new:  # the episodes under way keep the inertia that they have had so far
        new["constants"]["followed"] = {}
    sim.load_state_dict(new | fields)
    sim.settle(np.arange(sim.nsim))
    _assign_numbers(task, saved["numbers"])
    settled = sim.state_dict()
    fields["derived"] = settled["derived"] | saved["derived"]
    return (
        settled
        | fields
        | {"attributes": {"roots": [], "unsaved": []}, "first_weights": first_weights}
    )


def _assign_numbers(task: MujocoTask, numbers: dict[str, np.ndarray]) -> None:
    for name, saved in numbers.items():
        if name == "dt":  # it follows the model now
            continue
        now = getattr(task, name, None)
        if not (isinstance(now, np.ndarray) and now.shape == saved.shape):
            setattr(task, name, saved if saved.ndim else saved.item())
        elif now.flags.writeable:
            now[...] = saved  # it may be a view of one of the simulations' fields
