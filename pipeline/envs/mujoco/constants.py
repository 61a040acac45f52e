"""Keeping what MuJoCo derives from a model in step with the fields that a task varies."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from pipeline.envs.mujoco.model_watch import differs
from pipeline.errors import EnvError


class Constants:
    """A body's inertia scales with its mass, unless the task has ever set that inertia itself.
    The rest, such as the bounds of a geom, is the work of `mj_setConst`."""

    def __init__(self, model: mujoco.MjModel, count: int) -> None:
        self._mass = model.body_mass.copy()
        self._inertia = model.body_inertia.copy()
        self._has_own_inertia = np.zeros((count, model.nbody), bool)
        self._fields: dict[str, np.ndarray] = {}  # the varied ones from which anything follows
        self._followed: dict[str, np.ndarray] = {}  # their values when it last did

    def watch(self, name: str, field: np.ndarray) -> None:
        if name.startswith("opt.") or name in mujoco.MjModel._setconst_inputs:
            self._fields[name] = field
            self._followed[name] = field.copy()

    def follow(self, sim: Batch, rows: np.ndarray) -> None:
        """Bring those of `rows` up to date in which a field has changed."""
        changed = [
            name
            for name, field in self._fields.items()
            if field.tobytes() != self._followed[name].tobytes()
        ]
        if not changed:
            return
        stale = np.zeros(len(rows), bool)
        for name in changed:
            differences = differs(self._fields[name][rows], self._followed[name][rows])
            stale |= differences.any(axis=tuple(range(1, differences.ndim)))
        if not len(rows := rows[stale]):
            return
        if "body_mass" in self._fields:
            self._scale_inertia(sim.expand("body_inertia"), rows)
        try:
            sim.set_const(rows)
        except SimulationError as error:
            cause = str(error).partition(": ")[2]
            raise EnvError(f"MuJoCo refuses a change to the model: {cause}") from None
        for name, field in self._fields.items():
            self._followed[name][rows] = field[rows]

    def state_dict(self) -> dict[str, Any]:
        followed = {name: values.copy() for name, values in self._followed.items()}
        return {"has_own_inertia": self._has_own_inertia.copy(), "followed": followed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._has_own_inertia[:] = state["has_own_inertia"]
        self._followed |= {name: values.copy() for name, values in state["followed"].items()}

    def mark_up_to_date(self) -> None:
        """Take the fields as they are now, so that nothing is derived until they change."""
        self._followed = {name: field.copy() for name, field in self._fields.items()}

    def _scale_inertia(self, inertia: np.ndarray, rows: np.ndarray) -> None:
        was_set = inertia[rows] != self._followed["body_inertia"][rows]
        self._has_own_inertia[rows] |= was_set.any(axis=2)
        mass = self._fields["body_mass"][rows]
        ratio = np.divide(mass, self._mass, out=np.ones_like(mass), where=self._mass > 0)
        scaled = ratio[..., None] * self._inertia
        inertia[rows] = np.where(self._has_own_inertia[rows, :, None], inertia[rows], scaled)
