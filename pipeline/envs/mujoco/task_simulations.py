"""Simulations for a user's task, which may change its model, and call MuJoCo itself."""

import contextlib
import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import mujoco
import numpy as np
from mujoco.batch import Batch, Ids

from pipeline.envs.mujoco.constants import Constants
from pipeline.envs.mujoco.journal import Journal
from pipeline.envs.mujoco.model_edits import ModelEdits, NeedsSingleEnvsError
from pipeline.envs.mujoco.simulations import NO_STAGE, Simulations

_ALL_STAGES = mujoco.mjtStage.mjSTAGE_ACC.value
_ENERGY = mujoco.mjtEnableBit.mjENBL_ENERGY.value


def _query(method: Callable[..., Any]) -> Callable[..., Any]:
    """A method of `Batch` that reads the simulations, once they have followed the model."""

    @functools.wraps(method)
    def query(self: "TaskSimulations", *arguments: object, **keywords: object) -> object:
        self._catch_up(self._rows_of(None))
        with self._engine_for(self._rows[:0]) as engine:
            return method(engine, *arguments, **keywords)

    return query


class TaskSimulations(Simulations):
    """`Batch` runs on a copy of the model. Here, whatever is written to `model` reaches the
    simulations that it is meant for, or is refused. They keep to one number of threads."""

    def __init__(self, model: mujoco.MjModel, count: int, threads: int) -> None:
        flags = model.opt.enableflags
        model.opt.enableflags |= _ENERGY  # in the copy alone
        super().__init__(model, count, threads)
        model.opt.enableflags = flags
        self.edits = ModelEdits(model, count)
        self.asset_changes = 0
        self._constants = Constants(model, count)
        self._journal = Journal(self.state)
        self._engine: Batch | None = None  # computes in place of this batch, on newer assets
        self._gravcomp = model.body_gravcomp.copy()  # as the batch's own model has it
        self._row: int | None = None  # the one whose `reset_state` is running
        self._in_hooks = False  # the task's code for all simulations at once is running
        self._may_edit_all = True
        self._models_were_replaced = False  # since `setup`, so that a new task lacks them
        self._is_new = True  # no simulation has begun an episode

    def expand(self, name: str) -> np.ndarray:
        if name not in self.varied:
            self._constants.watch(name, super().expand(name))
        return self.varied[name]

    def timestep(self) -> float | np.ndarray:
        """One for each simulation, if they differ."""
        self.take_edits()
        if "opt.timestep" not in self.varied:
            return self.model.opt.timestep
        steps = self.varied["opt.timestep"][self._rows_of(None)]
        return float(steps[0]) if (steps == steps[0]).all() else steps

    # Who is writing to the model.

    @contextlib.contextmanager
    def resetting(self, row: int) -> Iterator[None]:
        """Edits, and calls that name no rows, are for this simulation alone."""
        self._row = row
        self.edits.show(row)
        try:
            yield
            self.take_edits()
        finally:
            self._row = None
            self._is_new = False
            self.edits.show_all()

    @contextlib.contextmanager
    def running_hooks(self, is_step: bool) -> Iterator[None]:
        """Hooks serve all simulations, so their edits must be settings, which stay as they are
        after the first step. Any other might depend on one simulation's state or action."""
        self.take_edits()
        self._in_hooks = True
        try:
            yield
            self.take_edits()
        finally:
            self._in_hooks = False
        if is_step:
            self._may_edit_all = False

    def settings_changed(self) -> None:
        self._may_edit_all = True
        self.take_edits(thorough=True)

    def why_nan(self) -> str | None:
        if not self.edits.disputed:
            return None
        name = self.edits.disputed[0]
        return (
            f"reset_state gives each simulation its own self.model.{name}, so elsewhere that reads "
            f"as NaN. Read sim.expand('{name}')"
        )

    def take_edits(self, thorough: bool = False) -> None:
        edits, assets = self.edits.take(self._row, thorough)
        if self.nsim > 1 and (edits or assets):
            self._require_independence([edit.name for edit in edits], assets)
        for name, where, values in edits:
            if name == "opt.enableflags":
                values = values | _ENERGY
            np.copyto(self.expand(name), values, where=where, casting="unsafe")
        if assets:
            self._load_assets()

    def _require_independence(self, fields: list[str], assets: list[str]) -> None:
        if self._row is not None and assets and not self._is_new:
            raise NeedsSingleEnvsError(
                f"reset_state changes self.model.{assets[0]}, which batched simulations share. "
                "Change it in setup or through call_envs"
            )
        if self._in_hooks and not self._may_edit_all:
            name = (fields + assets)[0]
            advice = f"Write to sim.expand('{name}')" if fields else "Change it through call_envs"
            raise NeedsSingleEnvsError(
                f"the task changes self.model.{name} as it runs, which would reach every batched "
                f"simulation. {advice}"
            )

    def _load_assets(self) -> None:
        """A batch cannot take new ones, and the task may hold views of this one's arrays."""
        model = self._write_model(self, 0, copy.copy(self.model))
        model.body_gravcomp[:] = self._gravcomp
        mujoco.mj_setConst(model, self._scratch)
        self._engine = Batch(model, self.nsim, self.nthread, persistent=True)
        self.asset_changes += 1
        self.set_const(self._rows)
        with self._engine_for(self._rows[:0]) as engine:
            engine.forward()

    # The methods of `Batch`.

    def reset(self, ids: Ids = None, keyframe: Any = -1, stage: int = _ALL_STAGES) -> None:
        rows = self._rows_of(ids)
        if isinstance(keyframe, int):
            self._run("reset", rows, keyframe, int(stage))
            return
        keyframes = np.broadcast_to(keyframe, rows.shape)
        for key in sorted(set(keyframes.tolist())):
            self._run("reset", rows[keyframes == key], key, int(stage))

    def forward(self, ids: Ids = None, stage: int = _ALL_STAGES) -> None:
        self._run("forward", self._rows_of(ids), int(stage))

    def step(self, ids: Ids = None, nstep: int = 1, stage: int = NO_STAGE) -> None:
        self._run("step", self._rows_of(ids), int(nstep), int(stage))

    def set_const(self, ids: Ids = None) -> None:
        with self._engine_for(self._rows[:0]) as engine:
            Batch.set_const(engine, self._rows_of(ids))

    def set_models(self, models: mujoco.MjModel | Sequence[mujoco.MjModel] | None) -> None:
        super().set_models(models)
        self._models_were_replaced |= not self._is_new

    def rollout(self, *arguments: Any, **keywords: Any) -> dict[Any, np.ndarray]:
        self._catch_up(self._rows_of(None))
        with self._engine_for(self._rows) as engine:
            records = Batch.rollout(engine, *arguments, **keywords)
        self._compute_lazy_fields(self._rows)
        return records

    def get_data(self, sim: int, data: mujoco.MjData | None = None) -> mujoco.MjData:
        if self._engine is None:
            return super().get_data(sim, data)
        self._engine.state[sim] = self.state[sim]
        return self._engine.get_data(sim, data)

    def get_model(self, sim: int, model: mujoco.MjModel | None = None) -> mujoco.MjModel:
        self._catch_up(self._rows_of(None))
        with self._engine_for(self._rows[:0]) as engine:
            return self._write_model(engine, sim, model or copy.copy(self._model_of(sim)))

    jac = _query(Batch.jac)
    ray = _query(Batch.ray)

    def expanded(self, name: str) -> np.ndarray | None:
        if self._engine is None or name in self.varied:
            return super().expanded(name)
        return self._engine.expanded(name)

    def settle(self, rows: np.ndarray) -> None:
        if self.varied and self.has_hidden_state():
            # With sleep enabled, only a reset moves the static bodies to their new places.
            state = self.state[rows]
            self.restart(rows)
            self.state[rows] = state
        self.forward(rows)

    def state_dict(self) -> dict[str, Any]:
        self.take_edits()
        return super().state_dict() | {
            "model": self.edits.state_dict(),
            "may_edit_all": self._may_edit_all,
            "models_were_replaced": self._models_were_replaced,
            "constants": self._constants.state_dict(),
            "journal": self._journal.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        self.take_edits()
        self.edits.load_state_dict(state["model"])
        self._may_edit_all = state["may_edit_all"]
        for name, values in state["varied"].items():
            self.expand(name)[:] = values
        if self.edits.assets:
            self._load_assets()
        elif self.varied:
            self.set_const(self._rows)
        self._constants.mark_up_to_date()
        is_exact = self._rebuild_data(state)
        self._constants.load_state_dict(state["constants"])
        self.warning[:] = 0
        super().load_state_dict(state)
        return is_exact and not state["models_were_replaced"]

    def close(self) -> None:
        self._engine = None  # ends its threads

    def _rebuild_data(self, state: dict[str, Any]) -> bool:
        for method, rows, arguments in self._journal.replay(state["journal"]):
            self._run(method, rows, *arguments)
        return not self.has_hidden_state() or self._journal.agrees_with(state["journal"])

    def _run(self, method: str, rows: np.ndarray, *arguments: int) -> None:
        if not len(rows):
            return
        self._catch_up(rows)
        self._journal.before(method, rows, arguments, self.has_hidden_state())
        with self._engine_for(rows) as engine:
            getattr(Batch, method)(engine, None if rows is self._rows else rows, *arguments)
        self._journal.after(rows)
        if method == "step" or arguments[-1] != NO_STAGE:
            self._compute_lazy_fields(rows)

    def _catch_up(self, rows: np.ndarray) -> None:
        self.take_edits()
        self._constants.follow(self, rows)

    def _engine_for(self, rows: np.ndarray) -> contextlib.AbstractContextManager[Batch]:
        """The batch to call. The derived fields of `rows` are the call's result."""
        if self._engine is None:
            return contextlib.nullcontext(self)
        return self._lent_to(self._engine, rows)

    def _rows_of(self, ids: Ids) -> np.ndarray:
        if ids is None:
            return self._rows if self._row is None else self._rows[self._row : self._row + 1]
        rows = np.asarray(ids)
        return self._rows[rows] if rows.dtype == bool else rows

    def _model_and_data(self, row: int) -> tuple[mujoco.MjModel, mujoco.MjData]:
        model = self._scratch_model
        if self.models is not None:
            model = self._model_of(row)
        elif self.varied:
            self._write_model(self._engine or self, row, model)
        return model, self.get_data(row, self._scratch)

    @functools.cached_property
    def _scratch_model(self) -> mujoco.MjModel:
        return self._write_model(self, 0, copy.copy(self.model))

    def _write_model(self, batch: Batch, row: int, model: mujoco.MjModel) -> mujoco.MjModel:
        """`Batch` takes the number of bodies with gravity compensation for a size of the model."""
        if self.models is None and model.ngravcomp != np.count_nonzero(self._gravcomp):
            model.body_gravcomp[:] = self._gravcomp
            mujoco.mj_setConst(model, self._scratch)
        return Batch.get_model(batch, row, model)
