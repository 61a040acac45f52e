"""The on-policy learner: epochs of minibatches over one rollout."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from pipeline.compiler.user_code import is_users_function
from pipeline.config.schema import EpochLearnerConfig
from pipeline.errors import ConfigError
from pipeline.learners.bonus import Bonus
from pipeline.learners.critic_state import with_critic_hidden
from pipeline.learners.learner import Learner, LearnerSetup
from pipeline.learners.minibatches import Minibatches, gather
from pipeline.policies.policy import Policy
from pipeline.rewards.chain import RewardChain
from pipeline.rewards.units import ReturnMoments
from pipeline.rl.data import Minibatch, Observations, Rollout, Stats, in_chunks
from pipeline.rl.moments import explained_variance
from pipeline.system.seeding import derive_seed
from pipeline.system.tensors import map_leaves


class EpochLearner(Learner):
    config_class = EpochLearnerConfig
    config: EpochLearnerConfig

    def __init__(self, config: EpochLearnerConfig, policy: Policy, setup: LearnerSetup) -> None:
        super().__init__(config, policy, setup)
        self._rewards = RewardChain(
            setup.env,
            self.model.units,
            discount=policy.config.discount_factor,
            clips=setup.clips_rewards,
            process_group=self.process_group,
        )
        self._critic_hidden: Tensor | None = None  # for a critic with an RNN of its own
        self._bonus: Bonus | None = None
        if setup.reward_model is not None:
            self._bonus = Bonus(setup.reward_model, self._compiler)

    def train(self, rollout: Rollout, env_steps: int) -> dict[str, float]:
        row = super().train(rollout, env_steps)
        return row if self._bonus is None else row | self._bonus.row

    def state_dict(self, run_dir: Path) -> dict[str, Any]:
        own = {
            "rewards": self._rewards.state_dict(),
            "bonus": None if self._bonus is None else self._bonus.state_dict(),
            "critic_hidden": self._critic_hidden,
        }
        return super().state_dict(run_dir) | {"ranks": self.process_group.gather(own)}

    def load_state_dict(self, state: dict[str, Any], run_dir: Path) -> None:
        super().load_state_dict(state, run_dir)
        own = state["ranks"][self.process_group.rank]
        self._rewards.load_state_dict(own["rewards"])
        if self._bonus is not None:
            self._bonus.load_state_dict(own["bonus"])
        self._critic_hidden = own["critic_hidden"]

    def start_from(self, state: dict[str, Any]) -> None:
        super().start_from(state)
        if "ranks" in state:  # a replay has no statistics of returns
            moments = state["ranks"][0]["rewards"]["return_moments"]
            self._rewards.return_moments.load_state_dict(moments)

    @property
    def _limited_rewards(self) -> int:
        return self._rewards.limited_count

    def _learn(self, rollout: Rollout, env_steps: int, learning_rate: float) -> list[Stats]:
        rollout = self._prepared_rollout(rollout.to(self.model.device))
        step_stats = []
        for batch, diagnostics in self._minibatches(rollout):
            stats = self._step(batch, learning_rate)
            step_stats.append(stats | diagnostics)
            if self._is_past_kl_limit(stats):
                break
            self._count_step()
        limit = self.config.target_kl
        if limit is not None and step_stats and not any("approx_kl" in row for row in step_stats):
            raise ConfigError("learner.target_kl needs a policy that reports approx_kl.")
        return step_stats

    def _prepared_rollout(self, rollout: Rollout) -> Rollout:
        """Return the rollout as a policy gets it: with training rewards, and all hidden state."""
        rollout = self._rewards(rollout)
        if self._rewards.found_earlier_glitch:
            for module in self.policy.modules():
                if isinstance(module, ReturnMoments):
                    module.forget()
        if self._bonus is not None:
            rollout = self._bonus(rollout)
        if self.model.critic_hidden_size:
            rollout, self._critic_hidden = with_critic_hidden(
                self.model, rollout, self._critic_hidden
            )
        return rollout

    def _minibatches(self, rollout: Rollout) -> Iterator[tuple[Minibatch, Stats]]:
        """Yield them lazily, so that recomputed targets see the weights of the last epoch."""
        unroll_len = self.model.config.model.sequence_length
        batches = Minibatches(rollout, self.config.batch_size, unroll_len, self.process_group)
        if not batches.count:
            return
        seed = derive_seed(self.setup.seed, "shuffle", self.process_group.rank, self.updates)
        shuffle = torch.Generator().manual_seed(seed)
        start_log_prob = self._log_probs(rollout) if self.setup.rollouts_lag else None
        steps = self._all_steps(rollout, start_log_prob)
        diagnostics = self._diagnostics(steps, rollout.valid.flatten())
        has_own_targets = any(map(is_users_function, (self.policy.targets, self.policy.extras)))
        for epoch in range(self.config.epoch_per_collect):
            if epoch > 0 and self.policy.recompute_adv:
                steps = self._all_steps(rollout, start_log_prob)
                if has_own_targets and self._compiled_step.has_python_changed():
                    self._compiled_step.recheck()
            for selection in batches.epoch(shuffle):
                yield gather(steps, selection), diagnostics
            diagnostics = {}

    @torch.no_grad()
    def _all_steps(self, rollout: Rollout, start_log_prob: Tensor | None) -> Minibatch:
        """Return the rollout and the policy's targets, with a row for each step."""
        targets = self.policy.targets(rollout)
        steps = Minibatch(
            obs=rollout.obs,
            sequences=None,
            action=rollout.action,
            log_prob=rollout.log_prob,
            advantage=targets.advantage,
            returns=targets.returns,
            value=targets.value,
            start_log_prob=start_log_prob,
            next_obs=rollout.next_obs if self.policy.needs_next_obs else None,
            extras=self.policy.extras(rollout),
        )
        for name, extra in steps.extras.items():
            if extra.shape[:2] != rollout.valid.shape:
                raise ConfigError(
                    f"The policy's extra '{name}' has the shape {tuple(extra.shape)}, which must "
                    f"begin with the rollout's {tuple(rollout.valid.shape)}."
                )
        return map_leaves(steps, Tensor, lambda column: column.flatten(0, 1))

    def _diagnostics(self, steps: Minibatch, valid: Tensor) -> Stats:
        if self.model.value_layout is None:
            return {}
        return {"explained_variance": explained_variance(steps.value[valid], steps.returns[valid])}

    @torch.no_grad()
    def _log_probs(self, rollout: Rollout) -> Tensor:
        """Return each action's (T, N) log-probability under the present weights."""
        actor = self.model.actor

        def log_prob(obs: Observations, hidden: Tensor, action: Tensor) -> Tensor:
            distribution, _ = actor.act(obs, hidden[:, : actor.hidden_size])
            return distribution.log_prob(action)

        hidden = rollout.hidden.flatten(0, 1)
        action = rollout.action.flatten(0, 1)
        return in_chunks(log_prob, rollout.flat_obs, hidden, action).view_as(rollout.log_prob)

    def _is_past_kl_limit(self, stats: Stats) -> bool:
        limit = self.config.target_kl
        return limit is not None and "approx_kl" in stats and bool(stats["approx_kl"] > limit)
