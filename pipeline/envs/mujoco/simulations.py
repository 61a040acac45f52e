"""MuJoCo's `Batch`, with fields that are right whenever a task reads them."""

from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch

from pipeline.system.machine import require_memory


class Simulations(Batch):
    """`Batch` leaves a field at zero until the call after its first use, and never computes the
    contact forces that Gymnasium observes. Nor can it change its number of threads."""

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        scratch = mujoco.MjData(model)
        require_memory(count * scratch.nbuffer, f"{count:,} envs", "Lower env_num.")
        super().__init__(model, count, threads, persistent=True)
        self.varied: dict[str, np.ndarray] = {}  # model fields with a value for each simulation
        self._scratch, self._rows = scratch, np.arange(count)
        self._outputs: dict[str, np.ndarray] = {}  # writable views of the derived fields in use
        self._stepped_in = np.zeros(count, int)  # by its threads, the batch of the last step, or 0
        self._batches: dict[int, Batch] = {0: self, threads: self}

    def bind(self, name: str) -> np.ndarray:
        if name in self._outputs:
            return self._outputs[name]
        if name == "cfrc_ext":
            self._outputs[name] = np.zeros((self.nsim, self.model.nbody, 6))
            self._compute_forces(self._rows[self._stepped_in > 0])
            return self._outputs[name]
        field = super().bind(name)
        if not field.flags.writeable:  # derived from the state
            field.flags.writeable = True
            self._outputs[name] = field
            for row in range(self.nsim):
                field[row] = getattr(self._latest_data(row), name)
        return field

    def expand(self, name: str) -> np.ndarray:
        self.varied[name] = super().expand(name)
        return self.varied[name]

    def restart(self, rows: np.ndarray) -> None:
        """Back to the XML file's state. Write to it, and then call `settle`."""
        self.reset(rows, stage=mujoco.mjtStage.mjSTAGE_NONE.value)
        self._stepped_in[rows] = 0
        if "cfrc_ext" in self._outputs:
            self._outputs["cfrc_ext"][rows] = 0

    def settle(self, rows: np.ndarray) -> None:
        if self.varied:
            self.set_const(rows)
        self.forward(rows)

    def advance(self, rows: np.ndarray, substeps: int, threads: int) -> None:
        """On any number of threads, with the same result to the last bit."""
        if self.varied or self.models is not None or self.model.nplugin:
            threads = self.nthread  # the state alone would not carry these to another batch
        if threads not in self._batches:
            self._batches[threads] = Batch(self.model, self.nsim, threads, persistent=True)
        if (batch := self._batches[threads]) is self:
            self.step(rows, substeps)
        else:
            batch.state[:] = self.state
            fields = {name: batch.bind(name) for name in self._outputs if name != "cfrc_ext"}
            batch.step(rows, substeps)
            self.state[:] = batch.state
            for name, field in fields.items():
                self._outputs[name][rows] = field[rows]
        self._stepped_in[rows] = threads
        if "cfrc_ext" in self._outputs:
            self._compute_forces(rows)

    def state_dict(self) -> dict[str, Any]:
        """Derived fields too: they are one substep older than the state."""
        return {
            "physics": self.state.copy(),
            "varied": {name: field.copy() for name, field in self.varied.items()},
            "derived": {name: field.copy() for name, field in self._outputs.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, values in state.get("varied", {}).items():
            self.expand(name)[:] = values
        self.settle(self._rows)
        self.state[:] = state["physics"]
        for name, values in state.get("derived", {}).items():
            self.bind(name)[:] = values

    def close(self) -> None:
        self._batches.clear()  # ends their threads

    def _latest_data(self, row: int) -> mujoco.MjData:
        return self._batches[self._stepped_in[row]].get_data(row, self._scratch)

    def _compute_forces(self, rows: np.ndarray) -> None:
        """As Gymnasium does after a step. A sensor would measure at another Runge-Kutta stage."""
        forces = self._outputs["cfrc_ext"]
        forces[rows] = 0
        if not self.model.neq:  # then only contacts and pushes exert external forces
            pushed = self.bind("xfrc_applied")[rows].any(axis=(1, 2))
            rows = rows[(self.bind("ncon")[rows] > 0) | pushed]
        for row in rows.tolist():
            data = self._latest_data(row)
            mujoco.mj_rnePostConstraint(self.model, data)
            forces[row] = data.cfrc_ext
