"""One `self.model` that acts as if each of a task's simulations had its own."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import mujoco
import numpy as np
from mujoco.batch import MODEL_FIELDS

from pipeline.envs.mujoco.model_watch import Change, ModelWatch, differs, read_field
from pipeline.errors import EnvError


class NeedsSingleEnvsError(EnvError):
    """What a task does for one simulation would reach the others of its batch."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason}, or use env_manager=subprocess.")
        self.reason = reason


class Edit(NamedTuple):
    name: str
    where: np.ndarray  # a mask over the field's values in all simulations
    values: np.ndarray  # the whole field, as one simulation has it


class ModelEdits:
    """Remembers what each simulation's episodes have written to the model.

    While `reset_state` runs, the model shows that simulation's values. At other times it shows NaN
    where the simulations disagree, so that no simulation can silently read another's.
    """

    def __init__(self, model: mujoco.MjModel, count: int) -> None:
        self._model = model
        self._count = count
        self._watch = ModelWatch(model)
        self._values: dict[str, np.ndarray] = {}  # of the edited fields, for each simulation
        self.assets: set[str] = set()  # the edited fields that all simulations must share
        self.disputed: list[str] = []  # the fields on which simulations disagree

    def take(self, row: int | None, thorough: bool) -> tuple[list[Edit], list[str]]:
        """What has changed, for one simulation or for all: the edits, and the names of assets."""
        changes = self._watch.changes()
        if not changes and not thorough:
            return [], []
        assets = [name for name in changes if name not in MODEL_FIELDS]
        if thorough or assets:
            assets = sorted({*assets, *self._watch.bulky_changes()})
        self.assets.update(assets)
        edits = list(self._record(changes, row))
        if edits and row is None:
            self.show_all()
        return edits, assets

    def show(self, row: int) -> None:
        self._watch.overwrite({name: self._values[name][row] for name in self.disputed})

    def show_all(self) -> None:
        self.disputed = []
        shown = {}
        for name, values in self._values.items():
            disagree = differs(values, values[0]).any(axis=0)
            shown[name] = values[0]
            if disagree.any():
                self.disputed.append(name)
                if values.dtype.kind == "f":
                    shown[name] = np.where(disagree, np.nan, values[0])
        self._watch.overwrite(shown)

    def state_dict(self) -> dict[str, Any]:
        return {
            "values": {name: values.copy() for name, values in self._values.items()},
            "assets": {name: read_field(self._model, name).copy() for name in sorted(self.assets)},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._values = {name: values.copy() for name, values in state["values"].items()}
        self.assets.update(state["assets"])
        self._watch.overwrite(state["assets"])
        self._watch.bulky_changes()
        self.show_all()

    def _record(self, changes: dict[str, Change], row: int | None) -> Iterator[Edit]:
        for name, change in changes.items():
            if name not in MODEL_FIELDS:
                continue
            now = read_field(self._model, name)
            if name not in self._values:
                self._values[name] = np.repeat(change.before[None], self._count, axis=0)
            where = np.zeros(self._values[name].shape, bool)
            where[slice(None) if row is None else row] = change.where
            np.copyto(self._values[name], now, where=where)
            yield Edit(name, where, now.copy())
