"""Telling a glitch in the rewards from a rare event: an event happens again."""

import numpy as np

from pipeline.system.messages import logger

MOST_GLITCHES = 5
RATIO = 30.0


class RewardLimit:
    """A reward counts for at most `RATIO` times a size that more than `MOST_GLITCHES` have reached.

    An episode's last reward is also judged among its own kind, and so is a goal: a gain in a
    terminal state. So the first goal that an agent finds counts in full, however small the fees
    on the way to it, and however the episodes before it ended.
    """

    def __init__(self) -> None:
        # Enough of the largest sizes so far to find the trusted one; in falling order.
        self._largest = np.zeros(0)
        self._largest_terminal = np.zeros(0)
        self._largest_goals = np.zeros(0)
        self._has_named_glitch = False

    @property
    def trusted_size(self) -> float:
        """The largest size of reward that is no glitch, or 0 before the first reward."""
        return max(map(_trusted, (self._largest, self._largest_terminal, self._largest_goals)))

    def add(self, rewards: np.ndarray, ended: np.ndarray, terminated: np.ndarray) -> bool:
        """Take in new rewards. Returns whether they show that those before were a glitch."""
        before = self.trusted_size
        self._largest = _largest_of(self._largest, rewards)
        self._largest_terminal = _largest_of(self._largest_terminal, rewards[ended])
        self._largest_goals = _largest_of(self._largest_goals, rewards[terminated & (rewards > 0)])
        return before > RATIO * self.trusted_size

    def apply(self, rewards: np.ndarray, ended: np.ndarray, ratio: float = RATIO) -> np.ndarray:
        limit = ratio * np.where(ended, self.trusted_size, _trusted(self._largest))
        return rewards.clip(-limit, limit).astype(rewards.dtype)

    def report(self, rewards: np.ndarray, limited: np.ndarray) -> int:
        """Count the rewards that `apply` changed, and tell the user of the first one."""
        changed = limited != rewards
        if changed.any() and not self._has_named_glitch:
            self._has_named_glitch = True
            logger.warning(
                f"A reward of {rewards[changed][0]:g} dwarfs the others, and may be a glitch. It "
                f"is learnt from as {limited[changed][0]:.3g}, and in full if such rewards recur."
            )
        return int(changed.sum())

    def state_dict(self) -> dict[str, np.ndarray]:
        return {
            "largest": self._largest,
            "largest_terminal": self._largest_terminal,
            "largest_goals": self._largest_goals,
        }

    def load_state_dict(self, state: dict[str, np.ndarray]) -> None:
        self._largest = state["largest"]
        self._largest_terminal = state["largest_terminal"]
        self._largest_goals = state["largest_goals"]


def _largest_of(known: np.ndarray, rewards: np.ndarray) -> np.ndarray:
    sizes = np.concatenate([known, np.abs(rewards[rewards != 0])])
    return np.sort(sizes)[::-1][: 2 * MOST_GLITCHES].copy()


def _trusted(largest: np.ndarray) -> float:
    """The median, while there are few rewards; later, the first after `MOST_GLITCHES` others."""
    return float(largest[len(largest) // 2]) if len(largest) else 0.0
