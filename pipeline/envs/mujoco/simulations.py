"""MuJoCo's `Batch`, with fields that are right whenever a task reads them."""

import contextlib
from collections.abc import Iterator
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from pipeline.envs.adapters.mujoco import FAILURE_WARNINGS, LARGEST_SPEED, take_over_warnings
from pipeline.system.flags import all_set, any_set
from pipeline.system.machine import require_memory


def _energy(model: mujoco.MjModel, data: mujoco.MjData) -> None:
    if not model.opt.enableflags & mujoco.mjtEnableBit.mjENBL_ENERGY:
        mujoco.mj_energyPos(model, data)
        mujoco.mj_energyVel(model, data)


# A step computes these only if a sensor needs them, and then perhaps at another Runge-Kutta stage.
_LAZY_FIELDS = {
    _energy: ("energy",),
    mujoco.mj_subtreeVel: ("subtree_linvel", "subtree_angmom"),
    mujoco.mj_rnePostConstraint: ("cacc", "cfrc_int", "cfrc_ext"),
    mujoco.mj_inverse: ("qfrc_inverse",),  # last, as it recomputes what the others read
}
_LAZY_NAMES = frozenset(name for names in _LAZY_FIELDS.values() for name in names)
_HIDDEN_STATE = mujoco.mjtEnableBit.mjENBL_SLEEP.value | mujoco.mjtEnableBit.mjENBL_IPC.value
_NO_CONTEXT = contextlib.nullcontext()
NO_STAGE = mujoco.mjtStage.mjSTAGE_NONE.value


class Simulations(Batch):
    """`Batch` leaves a field at zero until the call after its first use, and some for good."""

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        take_over_warnings()
        scratch = mujoco.MjData(model)
        require_memory(count * scratch.nbuffer, f"{count:,} envs", "Lower env_num.")
        super().__init__(model, count, threads, persistent=True)
        self.varied: dict[str, np.ndarray] = {}  # model fields with a value for each simulation
        self._scratch = scratch
        self._rows = np.arange(count)
        self._outputs: dict[str, np.ndarray] = {}  # writable views of the derived fields in use
        self._inputs: dict[str, np.ndarray] = {}  # views of the state, which are slow to make
        self._speeds = self.bind("qvel")
        self._alarms = self.warning[:, FAILURE_WARNINGS, 1]  # how often each was raised

    def bind(self, name: str) -> np.ndarray:
        if name in self._outputs:
            return self._outputs[name]
        if name in self._inputs:
            return self._inputs[name]
        if name in _LAZY_NAMES:
            self._outputs[name] = np.zeros((self.nsim, *getattr(self._scratch, name).shape))
            self._compute_lazy_fields(self._rows, {name})
            return self._outputs[name]
        field = super().bind(name)
        if field.flags.writeable:
            self._inputs[name] = field
        else:  # derived from the state
            field.flags.writeable = True
            self._outputs[name] = field
            for row in range(self.nsim):
                field[row] = getattr(self.get_data(row, self._scratch), name)
        return field

    def expand(self, name: str) -> np.ndarray:
        self.varied[name] = super().expand(name)
        return self.varied[name]

    def timestep(self) -> float | np.ndarray:
        return self.model.opt.timestep

    def has_hidden_state(self) -> bool:
        """Whether a step depends on more than `state`, as it does once bodies may fall asleep."""
        flags = self.model.opt.enableflags
        if "opt.enableflags" in self.varied:
            flags = np.bitwise_or.reduce(self.varied["opt.enableflags"])
        return bool(self.model.nplugin or flags & _HIDDEN_STATE)

    def resetting(self, row: int) -> contextlib.AbstractContextManager:
        """The context of `reset_state`."""
        return _NO_CONTEXT

    def running_hooks(self, is_step: bool) -> contextlib.AbstractContextManager:
        """The context of the task's methods that serve all simulations at once."""
        return _NO_CONTEXT

    def settings_changed(self) -> None:
        """Call after `setup`, or another method that runs between steps."""

    def why_nan(self) -> str | None:
        """What in batching may have made the task compute NaN."""
        return None

    def restart(self, rows: np.ndarray, keyframe: int = -1) -> None:
        """Back to the XML file's state, or a keyframe. Write to it, and then call `settle`."""
        self.reset(rows, keyframe, NO_STAGE)

    def settle(self, rows: np.ndarray) -> None:
        self.forward(rows)

    def advance(self, rows: np.ndarray, substeps: int, threads: int) -> None:
        """`threads` is a wish, which changes no result."""
        self.step(self._ids(rows), substeps)

    def undo_failures(self, rows: np.ndarray, before: np.ndarray) -> np.ndarray:
        """Which simulations have blown up. Those go back to their state `before`, as in the
        pose that MuJoCo gives them, the task might count a success."""
        failed = np.zeros(self.nsim, bool)
        is_slow = all_set(np.abs(self._speeds) < LARGEST_SPEED)
        if is_slow and all_set(np.isfinite(self.state)) and not any_set(self._alarms):
            return failed
        are_slow = (np.abs(self._speeds) < LARGEST_SPEED).all(axis=1)
        are_sound = are_slow & np.isfinite(self.state).all(axis=1) & ~self._alarms.any(axis=1)
        failed[rows] = ~are_sound[rows]
        self.restart(self._rows[failed])
        restored = failed & np.isfinite(before).all(axis=1)
        self.state[restored] = before[restored]
        self._speeds[restored] = self._speeds[restored].clip(-LARGEST_SPEED, LARGEST_SPEED)
        self.settle(self._rows[failed])
        return failed

    def arrays(self) -> dict[str, np.ndarray]:
        """The memory of which a task may keep views."""
        varied = {f"model.{name}": field for name, field in self.varied.items()}
        return {"state": self.state} | self._outputs | varied

    def state_dict(self) -> dict[str, Any]:
        """Derived fields too: they are one substep older than the state."""
        return {
            "physics": self.state.copy(),
            "varied": {name: field.copy() for name, field in self.varied.items()},
            "derived": {name: field.copy() for name, field in self._outputs.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Returns whether the simulations will go on exactly as the saved ones."""
        self.state[:] = state["physics"]
        for name, values in state["derived"].items():
            self.bind(name)[:] = values
        return not self.has_hidden_state()

    def close(self) -> None:
        pass

    def _ids(self, rows: np.ndarray) -> np.ndarray | None:
        """`rows` for `Batch`, which has nothing to check in None, its word for all."""
        return None if len(rows) == len(self._rows) else rows

    @contextlib.contextmanager
    def _lent_to(self, batch: Batch, rows: np.ndarray) -> Iterator[Batch]:
        """Another batch computes `rows`, and the results arrive in the arrays of this one."""
        batch.state[:] = self.state
        batch.warning[:] = self.warning
        for name, field in self.varied.items():
            batch.expand(name)[:] = field
        results = {name: batch.bind(name) for name in self._outputs.keys() - _LAZY_NAMES}
        yield batch
        self.state[:] = batch.state
        self.warning[:] = batch.warning
        for name, field in self.varied.items():
            field[:] = batch.expand(name)
        for name, field in results.items():
            self._outputs[name][rows] = field[rows]

    def _compute_lazy_fields(self, rows: np.ndarray, names: set[str] | None = None) -> None:
        """Those in use, or just `names`. A copy of the data is used, so no later step changes."""
        names = names or self._outputs.keys() & _LAZY_NAMES
        if not names:
            return
        wanted = [(compute, names.intersection(own)) for compute, own in _LAZY_FIELDS.items()]
        wanted = [(compute, own) for compute, own in wanted if own]
        for row in rows.tolist():
            model, data = self._model_and_data(row)
            for compute, own in wanted:
                compute(model, data)
                for name in own:
                    self._outputs[name][row] = getattr(data, name)

    def _model_and_data(self, row: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        """Valid until the next call."""
        return self.model, self.get_data(row, self._scratch)
