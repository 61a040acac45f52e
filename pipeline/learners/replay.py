"""The off-policy learner: each rollout goes into the replay buffer, and then samples are drawn."""

from collections.abc import Iterator
from operator import itemgetter
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import ReplayLearnerConfig
from pipeline.envs.goals import DESIRED
from pipeline.errors import ConfigError, RunError
from pipeline.learners.goal_rules import GoalRules
from pipeline.learners.hindsight import Hindsight
from pipeline.learners.learner import Learner, LearnerSetup
from pipeline.learners.replay_buffer import ReplayBuffer
from pipeline.learners.replay_files import REPLAY_FOLDER
from pipeline.models.compute import bfloat16_allowed, is_large
from pipeline.models.model import Model
from pipeline.policies.policy import OffPolicy
from pipeline.rewards.replay_chain import ReplayRewardChain
from pipeline.rl.data import Rollout, Stats, Transitions
from pipeline.system.machine import require_memory
from pipeline.system.messages import logger
from pipeline.system.seeding import derive_seed
from pipeline.system.tensors import map_leaves

_MANY_PRODUCTS = 30_000_000  # in one pass over a minibatch
_BYTES_A_DRAW = 2**19  # of observations
_RAMP_STEPS = 4000  # of the optimisers, after `init_from`


class ReplayLearner(Learner):
    """The replay ratio is held by counting, so it is exact to one minibatch at any speed."""

    config_class = ReplayLearnerConfig
    config: ReplayLearnerConfig
    policy: OffPolicy

    def __init__(self, config: ReplayLearnerConfig, policy: OffPolicy, setup: LearnerSetup) -> None:
        super().__init__(config, policy, setup)
        self._replay = self._empty_replay()
        self._rewards = ReplayRewardChain(
            setup.env, self.model.units, setup.clips_rewards, setup.is_warm_start
        )
        self._hindsight = self._new_hindsight()
        self._is_large = is_large(self.model)
        self._stored_steps = 0
        self._due_samples = 0.0  # yet to be trained on
        if setup.budget <= config.random_collect_size:
            logger.warning(
                f"The run ends before learner.random_collect_size ({config.random_collect_size:,})"
                ": it will not learn."
            )

    def train(self, rollout: Rollout, env_steps: int) -> dict[str, float]:
        if self._hindsight is not None:
            rollout = self._hindsight.observe(rollout)
        # Compiled loops work in float32, and for a small network are the faster for it.
        is_all_compiled = self.is_compiled and not self._is_large
        with bfloat16_allowed(self.config.bfloat16 and not is_all_compiled):
            return super().train(rollout, env_steps)

    def state_dict(self, run_dir: Path) -> dict[str, Any]:
        folder = run_dir / REPLAY_FOLDER
        return super().state_dict(run_dir) | {
            "replay": self._replay.state_dict(folder) if self.config.save_replay else None,
            "rewards": self._rewards.state_dict(),
            "hindsight": None if self._hindsight is None else self._hindsight.state_dict(),
            "stored_steps": self._stored_steps,
            "due_samples": self._due_samples,
        }

    def load_state_dict(self, state: dict[str, Any], run_dir: Path) -> None:
        super().load_state_dict(state, run_dir)
        self._rewards.load_state_dict(state["rewards"])
        self._load_hindsight(state["hindsight"])
        if state["replay"] is not None and self._load_replay(state["replay"], run_dir):
            self._stored_steps = state["stored_steps"]
            self._due_samples = state["due_samples"]
            return
        logger.warning(
            f"The replay was not saved (learner.save_replay), so the run refills it for "
            f"{self.config.random_collect_size:,} steps before it learns again."
        )

    @property
    def _limited_rewards(self) -> int:
        return self._rewards.limited_count

    def _learn(self, rollout: Rollout, env_steps: int, learning_rate: float) -> list[Stats]:
        config = self.config
        self._store(rollout)
        if self._due_samples >= config.batch_size:
            self._choose_reward_unit()
        rng = np.random.default_rng(derive_seed(self.setup.seed, "replay", self.updates))
        progress = min(env_steps / self.setup.budget, 1)
        beta = config.priority_beta + (1 - config.priority_beta) * progress
        step_stats = []
        while self._due_samples >= config.batch_size and self._replay.can_sample:
            count = self._samples_in_next_draw()
            self._due_samples -= count
            batches = count // config.batch_size
            rows, samples = self._replay.sample(count, rng, beta, self._rewards.limited, batches)
            if self._hindsight is not None:
                self._hindsight.relabel(self._replay, rows, samples, rng)
            samples = map_leaves(samples, Tensor, lambda tensor: tensor.to(self.model.device))
            for minibatch in _split(samples, config.batch_size):
                stats = self._step(minibatch, learning_rate * self._ramp())
                self._count_step()
                errors = stats.pop("td_error", None)
                if config.priority:
                    self._prioritise(rows, errors)
                step_stats.append(stats)
        return step_stats

    def _samples_in_next_draw(self) -> int:
        """Several minibatches cost little more than one, but priorities change with each step."""
        size = self.config.batch_size
        if self.config.priority:
            return size
        fitting = _BYTES_A_DRAW // (size * self.model.layout.dtype.itemsize)
        return size * max(1, min(fitting, int(self._due_samples // size)))

    @torch.no_grad()
    def _prepared_batch(self, inputs: Transitions) -> Transitions:
        normaliser = self.model.actor.normaliser
        batch = inputs._replace(
            obs=normaliser(inputs.obs),
            next_obs=normaliser(inputs.next_obs),
            rewards=self.model.units.env_to_training(inputs.rewards),
        )
        return batch._replace(target=self.policy.targets(batch))

    def _store(self, rollout: Rollout) -> None:
        keeps_terminal_obs = self._hindsight is not None
        self._replay.add(self._rewards.to_store(rollout), keeps_terminal_obs)
        new_steps = int(rollout.valid.sum())
        self._stored_steps += new_steps
        past_warm_up = max(self._stored_steps - self.config.random_collect_size, 0)
        self._due_samples += self.config.replay_ratio * min(past_warm_up, new_steps)

    def _prioritise(self, rows: np.ndarray, errors: Tensor | None) -> None:
        if errors is None:
            raise ConfigError("learner.priority needs a policy that reports td_error.")
        self._replay.prioritise(rows, errors.abs().cpu().numpy() ** self.config.priority_alpha)

    def _choose_reward_unit(self) -> None:
        factor = self._rewards.choose_unit()
        # What the critics have learnt in this run stays true when larger rewards are found.
        if factor < 1 and self.steps:
            for module in self.policy.modules():
                if scale_values := getattr(module, "scale_values", None):
                    scale_values(factor)

    def _ramp(self) -> float:
        """At its full rate, a warm start would fit the few new steps and forget what it knew."""
        has_trained_critics = self.setup.is_warm_start and not self._clone_guard.hold_steps
        return min(1, (self.steps + 1) / _RAMP_STEPS) if has_trained_critics else 1

    def _input_statistics_share(self, steps: int) -> float:
        """The inputs of a warm start move no faster than its weights can follow them."""
        steps_left = _RAMP_STEPS - self.steps
        if self.setup.is_warm_start and steps_left > 0:
            return steps / (steps + steps_left)
        return 1

    def _gains_from_threads(self) -> bool:
        """Learning takes nearly all of the time here, so a smaller model gains too."""
        weights = sum(len(optimiser.weights) for optimiser in self._update.optimisers.values())
        return super()._gains_from_threads() or self.config.batch_size * weights > _MANY_PRODUCTS

    def _new_hindsight(self) -> Hindsight | None:
        env = self.setup.goal_env
        is_required = self.config.her is True
        if env is not None and env.reward is not None:
            setting = _setting_that_hides_goals(self.model)
            if setting is None:
                return Hindsight(GoalRules(env.reward, env.terminated), self._rewards, is_required)
            reason = f"{setting} leaves out {DESIRED}, by which a network tells the goals apart."
            if is_required:
                raise ConfigError(f"learner.her=true cannot work, as {reason}")
            logger.info(f"The run goes without hindsight (learner.her), as {reason}")
        if is_required:
            raise ConfigError(
                "learner.her=true needs a Dict observation whose achieved_goal and desired_goal "
                "are arrays of one shape, and a method compute_reward(achieved_goal, "
                f"desired_goal, info). {self.setup.env.id} lacks "
                f"{'those keys' if env is None else 'that method'}."
            )
        return None

    def _load_hindsight(self, state: dict[str, Any] | None) -> None:
        if state is None and self.config.her is True:
            raise ConfigError("learner.her cannot be turned on in a run that has gone without it.")
        if state is None:  # its replay lacks the final observations
            self._hindsight = None
        elif self._hindsight is not None:
            self._hindsight.load_state_dict(state)

    def _empty_replay(self) -> ReplayBuffer:
        config = self.config
        layout = self.model.layout
        nstep = self.policy.config.nstep
        needed = nstep * (8 * config.batch_size + self.setup.env_num * layout.dtype.itemsize)
        require_memory(needed, f"policy.nstep={nstep}", "Lower it, or learner.batch_size.")
        stacked = layout.stacked_frames if config.stacked_frames is None else config.stacked_frames
        return ReplayBuffer(layout, self.setup.env_num, config.replay_buffer_size, nstep, stacked)

    def _load_replay(self, state: dict[str, Any], run_dir: Path) -> bool:
        try:
            self._replay.load_state_dict(state, run_dir / REPLAY_FOLDER)
        except RunError as error:
            if self.config.save_replay:
                raise RunError(
                    f"{error} It holds part of the replay. Put it back, or go on with an empty "
                    "replay by adding learner.save_replay=false."
                ) from None
            self._replay = self._empty_replay()
            return False
        return True


def _setting_that_hides_goals(model: Model) -> str | None:
    if DESIRED not in model.actor.layout.keys:
        return "model.actor_keys"
    return None if DESIRED in model.critic_layout().keys else "model.critic_keys"


def _split(samples: Transitions, size: int) -> Iterator[Transitions]:
    for start in range(0, len(samples.action), size):
        yield map_leaves(samples, Tensor, itemgetter(slice(start, start + size)))
