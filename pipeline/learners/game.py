"""An ordinary learner for each group of agents, behind the interface of one."""

from pathlib import Path
from typing import Any

import torch

from pipeline.learners.learner import LIMITED_REWARDS, Learner
from pipeline.models.game import GameModel
from pipeline.rl.data import GameRollout


class GameLearner:
    def __init__(self, model: GameModel, learners: list[Learner]) -> None:
        self._model = model
        names = [group.name for group in model.layout.groups]
        self._learners = dict(zip(names, learners, strict=True))
        self._process_group = learners[0].process_group

    @property
    def is_compiled(self) -> bool:
        return all(learner.is_compiled for learner in self._learners.values())

    def train(self, rollout: GameRollout, env_steps: int) -> dict[str, float]:
        """Update each group. With several, the name of a figure begins with its group's."""
        # A group may have had no turn, and all ranks must then skip it alike.
        absences = self._process_group.sum(torch.tensor([int(r is None) for r in rollout.groups]))
        row: dict[str, float] = {}
        for index, (name, learner) in enumerate(self._learners.items()):
            own = rollout.groups[index]
            if own is None or absences[index]:
                continue
            stats = learner.train(own, env_steps)
            if limited := stats.pop(LIMITED_REWARDS, 0):
                row[LIMITED_REWARDS] = row.get(LIMITED_REWARDS, 0) + limited
            prefix = f"{name}/" if len(self._learners) > 1 else ""
            row |= {prefix + key: value for key, value in stats.items()}
        if self._model.pool is not None:
            self._model.pool.count_update(self._model.actors)
        return row

    def state_dict(self, run_dir: Path) -> dict[str, Any]:
        pool = self._model.pool
        return {
            "groups": {name: own.state_dict(run_dir) for name, own in self._learners.items()},
            "pool": None if pool is None else pool.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any], run_dir: Path) -> None:
        for name, learner in self._learners.items():
            learner.load_state_dict(state["groups"][name], run_dir)
        if self._model.pool is not None:
            self._model.pool.load_state_dict(state["pool"])

    def start_from(self, state: dict[str, Any]) -> None:
        if "groups" in state:  # the other run may have left only its weights
            for learner, own in zip(self._learners.values(), state["groups"].values(), strict=True):
                learner.start_from(own)
