"""All that a `MujocoTask` needs to go on from a checkpoint: its simulations and attributes."""

from typing import Any

from pipeline.envs.mujoco import reward_terms
from pipeline.envs.mujoco.attributes import Attributes
from pipeline.envs.mujoco.task import MujocoTask

# These come from the task's construction, or are set before each step.
_NOT_STATE = frozenset(
    {"sim", "model", "xml_file", "spec", "metadata", "render_mode", "mujoco_renderer"}
    | {"observation_space", "action_space", "_np_random", "_np_random_seed", "_film"}
    | {"_view", "_needs_terms", "_keyframe_id", "_keyframe_ctrl", "_default_scale"}
)
_INNER_STATE = "MuJoCo's state of sleeping bodies, plugins or set_models"


class TaskState:
    """Make it as soon as the task has been made."""

    def __init__(self, task: MujocoTask) -> None:
        self._task = task
        self._attributes = Attributes(task, _NOT_STATE, task.sim.arrays())
        self.first_weights = reward_terms.plain_weights(task.reward_weights)

    def state_dict(self) -> dict[str, Any]:
        own = {"attributes": self.attributes(), "first_weights": self.first_weights}
        return self._task.sim.state_dict() | own

    def attributes(self) -> dict[str, Any]:
        return self._attributes.save(self._task.sim.arrays())

    def load_state_dict(self, state: dict[str, Any]) -> list[str]:
        """Returns the names of what could not be brought back."""
        sim = self._task.sim
        lost = [] if sim.load_state_dict(state) else [_INNER_STATE]
        lost += self._attributes.load(state["attributes"], sim.arrays())
        # The saved weights keep a curriculum's changes, but must not undo an edit of the code.
        if isinstance(weights := self._task.reward_weights, dict):
            reward_terms.apply_edits(weights, state["first_weights"], self.first_weights)
        return lost
