"""The off-policy learner: each rollout goes into the replay buffer, and then samples are drawn."""

import functools
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import Config, ReplayLearnerConfig
from pipeline.errors import ConfigError, RunError
from pipeline.learners.learner import Learner
from pipeline.learners.replay_buffer import ReplayBuffer
from pipeline.learners.reward_unit import RewardSizes
from pipeline.models.compute import bfloat16_allowed
from pipeline.policies.policy import OffPolicy, Stats
from pipeline.rl.data import Rollout, Transitions
from pipeline.system.machine import require_memory
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed
from pipeline.system.tensors import map_leaves

_MANY_PRODUCTS = 30_000_000  # in one pass over a minibatch
_RAMP_STEPS = 4000  # of the optimiser, after `init_from`
_FOLDER = "checkpoints/replay"


class ReplayLearner(Learner):
    """The replay ratio is held by counting, so it is exact to one minibatch at any speed."""

    _options: ReplayLearnerConfig

    def __init__(self, config: Config, policy: OffPolicy) -> None:
        assert isinstance(config.learner, ReplayLearnerConfig)
        super().__init__(config, policy, config.learner.adam_epsilon)
        sizes = config.collector.env_num, config.learner.replay_buffer_size, policy.config.nstep
        layout, stacked = self.model.layout, config.learner.stacked_frames
        nstep, env_num = policy.config.nstep, config.collector.env_num
        needed = nstep * (8 * config.learner.batch_size + env_num * layout.dtype.itemsize)
        require_memory(needed, f"policy.nstep={nstep}", "Lower it, or learner.batch_size.")
        stacked = layout.stacked_frames if stacked is None else stacked
        self._empty_replay = functools.partial(ReplayBuffer, layout, *sizes, stacked)
        self._replay = self._empty_replay()
        self._reward_sizes = RewardSizes()
        if (
            config.env.reward_scale is not None
        ):  # otherwise `init_from` keeps the unit of its critics
            self._set_reward_unit(1 / config.env.reward_scale)
        self._chooses_reward_unit = config.env.reward_scale is None
        self._is_warm_start = config.init_from is not None
        if config.budget <= (warm_up := config.learner.random_collect_size):
            logger.warning(
                f"The run ends before learner.random_collect_size ({warm_up:,}): it will not learn."
            )
        self._budget = config.budget
        self._stored, self._due = 0, 0.0  # steps stored, and samples yet to be trained on

    def state_dict(self, run_dir: Path) -> dict[str, Any]:
        saves = self._options.save_replay
        return super().state_dict(run_dir) | {
            "replay": self._replay.state_dict(run_dir / _FOLDER) if saves else None,
            "reward_sizes": self._reward_sizes.state_dict(),
            "chooses_reward_unit": self._chooses_reward_unit,
            "stored": self._stored,
            "owed": self._due,
        }

    def load_state_dict(self, state: dict[str, Any], run_dir: Path) -> None:
        super().load_state_dict(state, run_dir)
        if "reward_sizes" in state:
            self._reward_sizes.load_state_dict(state["reward_sizes"])
        # A stored run that has learnt without `reward_sizes` keeps the unit that it has.
        self._chooses_reward_unit &= state.get("chooses_reward_unit", not self._optimiser.steps)
        if state["replay"] is not None and self._load_replay(state["replay"], run_dir / _FOLDER):
            self._stored, self._due = state["stored"], state["owed"]
            if "reward_sizes" not in state:  # or the limit would know none of the replay's rewards
                self._reward_sizes.add(*self._replay.outcomes())
            return
        logger.warning(
            f"The replay was not saved (learner.save_replay), so the run refills it for "
            f"{self._options.random_collect_size:,} steps before it learns again."
        )

    def _load_replay(self, state: dict[str, Any], folder: Path) -> bool:
        try:
            self._replay.load_state_dict(state, folder)
        except RunError as error:
            if self._options.save_replay:
                raise RunError(
                    f"{error} It holds part of the replay. Put it back, or go on with an empty "
                    "replay by adding learner.save_replay=false."
                ) from None
            self._replay = self._empty_replay()
            return False
        return True

    def train(self, rollout: Rollout, env_steps: int) -> dict[str, float]:
        with bfloat16_allowed(self._options.bfloat16):
            return super().train(rollout, env_steps)

    def _gains_from_threads(self) -> bool:
        """Learning takes nearly all of the time here, so a smaller model gains too."""
        products = self._options.batch_size * len(self._optimiser.weights)
        return super()._gains_from_threads() or products > _MANY_PRODUCTS

    def _learn(self, rollout: Rollout, env_steps: int, learning_rate: float) -> list[Stats]:
        options, steps = self._options, int(rollout.valid.sum())
        self._replay.add(rollout)
        outcomes = rollout.reward, rollout.terminated | rollout.truncated, rollout.terminated
        self._reward_sizes.add(*(column.cpu().numpy() for column in outcomes))
        self._stored += steps
        past_warm_up = min(max(self._stored - options.random_collect_size, 0), steps)
        self._due += options.replay_ratio * past_warm_up
        rng = np.random.default_rng(derive_seed(self._seed, "replay", self._updates))
        progress = min(env_steps / self._budget, 1)
        beta = options.priority_beta + (1 - options.priority_beta) * progress
        if self._chooses_reward_unit and self._due >= options.batch_size:
            self._choose_reward_unit()
        log = []
        while self._due >= options.batch_size and self._replay.can_sample:
            self._due -= options.batch_size
            rows, batch = self._replay.sample(
                options.batch_size, rng, beta, self._reward_sizes.limit
            )
            batch = self._prepared(batch)
            with torch.no_grad():
                batch = batch._replace(target=self.policy.targets(batch))
            loss, stats = self.policy.loss(batch)
            if (errors := stats.pop("td_error", None)) is None and options.priority:
                raise ConfigError("learner.priority needs a policy that reports td_error.")
            gradient, stats = self._gradient(loss, stats, len(rows))
            self._apply_gradient(gradient, learning_rate * self._ramp())
            log.append(stats)
            if options.priority:
                self._replay.prioritise(
                    rows, errors.detach().abs().cpu().numpy() ** options.priority_alpha
                )
        return log

    def _ramp(self) -> float:
        """At its full rate, a warm start would fit the few new steps and forget what it knew."""
        return min(1, (self._optimiser.steps + 1) / _RAMP_STEPS) if self._is_warm_start else 1

    def _input_statistics_share(self, steps: int) -> float:
        """The inputs of a warm start move no faster than its weights can follow them."""
        steps_left = _RAMP_STEPS - self._optimiser.steps
        return steps / (steps + steps_left) if self._is_warm_start and steps_left > 0 else 1

    def _choose_reward_unit(self) -> None:
        old_unit = float(self.model.reward_unit)
        unit = self._reward_sizes.better_unit(old_unit, self._is_warm_start)
        if unit is None:
            return
        self._set_reward_unit(unit)
        logger.info(f"The learner counts rewards in units of {unit:.3g}, their typical size.")
        # What the critics have learnt in this run stays true when larger rewards are found.
        if unit > old_unit and self._optimiser.steps:
            for module in self.policy.modules():
                if hasattr(module, "scale_values"):
                    module.scale_values(old_unit / unit)

    def _set_reward_unit(self, unit: float) -> None:
        self.model.set_reward_unit(torch.full_like(self.model.reward_unit, unit))

    def _prepared(self, batch: Transitions) -> Transitions:
        model = self.model
        batch = map_leaves(batch, Tensor, lambda tensor: tensor.to(model.device))
        obs, next_obs = model.normaliser(batch.obs), model.normaliser(batch.next_obs)
        return batch._replace(obs=obs, next_obs=next_obs, rewards=batch.rewards / model.reward_unit)
