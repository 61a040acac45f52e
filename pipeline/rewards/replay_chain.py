"""The reward chain of a replay. Rewards are clipped as they are stored, and limited and scaled as
they are sampled, when more is known about them."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from pipeline.config.schema import EnvConfig
from pipeline.rewards.chain import clipped
from pipeline.rewards.sizes import RewardSizes
from pipeline.rewards.units import Units
from pipeline.rl.data import Rollout
from pipeline.system.messages import logger


class ReplayRewardChain:
    def __init__(self, config: EnvConfig, units: Units, clips: bool, is_warm_start: bool) -> None:
        self._units = units
        self._clips = clips
        self._is_warm_start = is_warm_start
        self._sizes = RewardSizes()
        self._chooses_unit = config.reward_scale is None
        if config.reward_scale is not None:
            units.set_reward(1 / config.reward_scale)
        self.limited_count = 0  # of the latest rollout's rewards

    def to_store(self, rollout: Rollout) -> Rollout:
        """Return the rollout with the rewards that the replay keeps, and note their sizes."""
        reward = clipped(rollout.reward, self._clips).float()
        rewards = reward.cpu().numpy()
        ended = (rollout.terminated | rollout.truncated).cpu().numpy()
        self._sizes.add(rewards, ended, rollout.terminated.cpu().numpy())
        self.limited_count = self._sizes.limit.report(rewards, self.limited(rewards, ended))
        return replace(rollout, reward=reward)

    def limited(self, rewards: np.ndarray, ended: np.ndarray) -> np.ndarray:
        return self._sizes.limit.apply(rewards, ended)

    def expect(self, rewards: np.ndarray) -> None:
        """Note the sizes of rewards that hindsight will give, though the env may not have."""
        never = np.zeros(rewards.shape, bool)
        self._sizes.add(self._clipped(rewards), ended=never, terminated=never)

    def relabelled(self, rewards: np.ndarray) -> np.ndarray:
        """Clip and limit rewards from hindsight. Any of them may be an episode's last."""
        return self.limited(self._clipped(rewards), ended=np.ones(rewards.shape, bool))

    def choose_unit(self) -> float:
        """Follow the typical size of rewards. Returns the old unit over the new one."""
        if not self._chooses_unit:
            return 1.0
        old_unit = float(self._units.reward)
        unit = self._sizes.better_unit(old_unit, self._is_warm_start)
        if unit is None:
            return 1.0
        self._units.set_reward(unit)
        logger.info(f"The learner counts rewards in units of {unit:.3g}, their typical size.")
        return old_unit / unit

    def state_dict(self) -> dict[str, Any]:
        return {"sizes": self._sizes.state_dict(), "chooses_unit": self._chooses_unit}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sizes.load_state_dict(state["sizes"])
        self._chooses_unit &= state["chooses_unit"]

    def _clipped(self, rewards: np.ndarray) -> np.ndarray:
        return clipped(torch.from_numpy(rewards), self._clips).numpy()
