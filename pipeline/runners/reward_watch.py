"""Telling the user, once, that a run has had no reward to learn from."""

from typing import Any

import torch

from pipeline.rl.data import Rollout
from pipeline.runners.progress import Progress
from pipeline.system.messages import logger
from pipeline.system.process_group import ProcessGroup

_FEWEST_STEPS = 10_000
_MOST_STEPS = 100_000


class RewardWatch:
    """A fee that is the same on every step is no reward either, unless an ending can escape it."""

    def __init__(self, budget: int, group: ProcessGroup) -> None:
        self._patience = min(max(budget // 4, _FEWEST_STEPS), _MOST_STEPS)
        self._group = group
        self._is_watching = True
        self._only_reward = 0.0

    def observe(self, rollout: Rollout, progress: Progress) -> None:
        """Take in the rollout that `progress` has just counted. Every rank must call this."""
        if not self._is_watching:
            return
        rewards = rollout.reward[rollout.valid]
        if progress.updates == 1:
            self._only_reward = self._group.broadcast(float(rewards[:1].sum()))
        has_signal = bool((rewards != self._only_reward).any())
        if self._only_reward and rollout.terminated.any():
            has_signal = True
        if self._group.sum(torch.tensor([int(has_signal)])):
            self._is_watching = False
        elif progress.env_steps >= self._patience:
            self._is_watching = False
            if self._group.rank == 0:
                logger.warning(
                    f"Every reward in {progress.env_steps:,} steps has been {self._only_reward:g}, "
                    "so the env has given nothing to learn from. For rare rewards there are "
                    "reward_model=rnd (curiosity), learner.her (hindsight, for an env with goals) "
                    "and paceline imitate (demonstrations)."
                )

    def state_dict(self) -> dict[str, Any]:
        return {"is_watching": self._is_watching, "only_reward": self._only_reward}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._is_watching = state["is_watching"]
        self._only_reward = state["only_reward"]
