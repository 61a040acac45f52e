"""The unit in which an off-policy learner counts rewards. Adam's steps suit values of about 1."""

from typing import Any

import numpy as np

from pipeline.rewards.limit import RewardLimit

_SUITABLE_AT_FIRST = (0.3, 10.0)
_SUITABLE_LATER = (1 / 30, 30.0)  # a change unsettles the critics, so it must be worth more
_LARGEST_IN_UNITS = 100.0  # for a reward that is rare, such as a goal's among small fees


class RewardSizes:
    """How large the rewards of a run are, leaving out zeros and glitches."""

    def __init__(self) -> None:
        self.limit = RewardLimit()
        self._total = 0.0
        self._count = 0
        self._has_chosen = False

    @property
    def typical(self) -> float:
        """0 before the first reward."""
        mean = self._total / max(self._count, 1)
        return max(mean, self.limit.trusted_size / _LARGEST_IN_UNITS)

    def add(self, rewards: np.ndarray, ended: np.ndarray, terminated: np.ndarray) -> None:
        if self.limit.add(rewards, ended, terminated):
            self._total = 0.0
            self._count = 0
        self._total += float(np.abs(self.limit.apply(rewards, ended, ratio=1)).sum(dtype=float))
        self._count += int(np.count_nonzero(rewards))

    def better_unit(self, unit: float, is_inherited: bool) -> float | None:
        """The typical size, if that is far from `unit`. Critics have learnt an inherited one."""
        if not self.typical:
            return None
        low, high = _SUITABLE_LATER if self._has_chosen or is_inherited else _SUITABLE_AT_FIRST
        self._has_chosen = True
        return None if low <= self.typical / unit <= high else self.typical

    def state_dict(self) -> dict[str, Any]:
        state = {"total": self._total, "count": self._count, "has_chosen": self._has_chosen}
        return state | {"limit": self.limit.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._total = state["total"]
        self._count = state["count"]
        self._has_chosen = state["has_chosen"]
        self.limit.load_state_dict(state["limit"])
