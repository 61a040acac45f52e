"""Simulations for our rewrites of Gymnasium's tasks, which never change their model."""

import mujoco
import numpy as np
from mujoco.batch import Batch

from pipeline.envs.mujoco.simulations import Simulations


class StockSimulations(Simulations):
    """They have Gymnasium's contact forces, and can change their number of threads."""

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        self._stepped_in = np.zeros(count, int)  # by its threads, the batch of the last step, or 0
        self._batches: dict[int, Batch] = {0: self, threads: self}
        super().__init__(model, count, threads)
        self._is_all_in_state = not self.has_hidden_state()
        self._first_state = self.state[0].copy()
        has_spatial_tendons = (model.wrap_type != mujoco.mjtWrap.mjWRAP_JOINT).any()
        self._only_contacts_push = not (model.neq or model.nflex or has_spatial_tendons)

    def bind(self, name: str) -> np.ndarray:
        had_outputs = bool(self._outputs)
        field = super().bind(name)
        if self._outputs and not had_outputs and self._is_all_in_state:  # `settle` was skipped
            self.forward(self._stepped_in == 0)
        self.__dict__[name] = field  # `sim.qpos` then needs no `__getattr__`
        return field

    def restart(self, rows: np.ndarray, keyframe: int = -1) -> None:
        if self._is_all_in_state and keyframe < 0:  # `reset` takes longer than a cheap model's step
            self.state[rows] = self._first_state
            self.warning[rows] = 0
        else:
            super().restart(rows, keyframe)
        self._stepped_in[rows] = 0
        if "cfrc_ext" in self._outputs:
            self._outputs["cfrc_ext"][rows] = 0

    def settle(self, rows: np.ndarray) -> None:
        """While the task reads nothing but the state, a reset need not wake the threads."""
        if self._outputs or not self._is_all_in_state:
            super().settle(rows)

    def advance(self, rows: np.ndarray, substeps: int, threads: int) -> None:
        if not self._is_all_in_state:
            threads = self.nthread
        if threads not in self._batches:
            self._batches[threads] = Batch(self.model, self.nsim, threads, persistent=True)
        if (batch := self._batches[threads]) is self:
            self.step(self._ids(rows), substeps)
        else:
            with self._lent_to(batch, rows):
                batch.step(self._ids(rows), substeps)
        self._stepped_in[rows] = threads
        self._compute_lazy_fields(rows)

    def get_data(self, sim: int, data: mujoco.MjData | None = None) -> mujoco.MjData:
        return Batch.get_data(self._batches[self._stepped_in[sim]], sim, data)

    def close(self) -> None:
        self._batches.clear()  # ends their threads

    def _compute_lazy_fields(self, rows: np.ndarray, names: set[str] | None = None) -> None:
        """These tasks read only `cfrc_ext`, which Gymnasium leaves at zero until the first step."""
        if (forces := self._outputs.get("cfrc_ext")) is None:
            return
        forces[rows] = 0
        rows = rows[self._stepped_in[rows] > 0]
        if self._only_contacts_push:
            rows = rows[self.bind("ncon")[rows] > 0]
        for row in rows.tolist():
            data = self.get_data(row, self._scratch)
            mujoco.mj_rnePostConstraint(self.model, data)
            forces[row] = data.cfrc_ext
