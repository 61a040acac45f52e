"""The on-policy learner: epochs of minibatches over one rollout."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch import Tensor

from pipeline.config.schema import Config, EpochLearnerConfig
from pipeline.errors import ConfigError
from pipeline.learners.learner import Learner
from pipeline.learners.minibatches import Minibatches
from pipeline.policies.policy import Policy, Stats
from pipeline.rl.data import Minibatch, Observations, Rollout, in_chunks
from pipeline.rl.moments import RunningMoments, explained_variance
from pipeline.system.seeding import derive_seed


class EpochLearner(Learner):
    _options: EpochLearnerConfig

    def __init__(self, config: Config, policy: Policy) -> None:
        super().__init__(config, policy)
        self._env, self._rollouts_lag = config.env, config.runner.collects_ahead
        self._discounted_returns = RunningMoments().to(self.model.device)
        self._parts["discounted_returns"] = self._discounted_returns

    def _learn(self, rollout: Rollout, env_steps: int, learning_rate: float) -> list[Stats]:
        log: list[Stats] = []
        rollout = self._scale_rewards(rollout.to(self.model.device))
        for batch, diagnostics in self._minibatches(rollout):
            loss, stats = self.policy.loss(batch)
            gradient, stats = self._gradient(loss, stats, len(batch.action))
            log.append(stats | diagnostics)
            if self._past_kl_limit(stats):
                break
            self._apply_gradient(gradient, learning_rate)
        return log

    def _minibatches(self, rollout: Rollout) -> Iterator[tuple[Minibatch, Stats]]:
        """Lazily, so that recomputed targets see the weights that the last epoch left."""
        batches = Minibatches(rollout, self._options.batch_size, self.model.unroll_len, self.group)
        shuffle = torch.Generator()
        shuffle.manual_seed(derive_seed(self._seed, "shuffle", self.group.rank, self._updates))
        start_log_prob = self._log_probs(rollout) if self._rollouts_lag else None
        for epoch in range(self._options.epoch_per_collect if batches.count else 0):
            if epoch == 0 or self.policy.recompute_adv:
                with torch.no_grad():
                    targets = self.policy.targets(rollout)
            diagnostics = {}
            if epoch == 0 and self.model.has_value:
                value, returns = targets.value[rollout.valid], targets.returns[rollout.valid]
                diagnostics["explained_variance"] = explained_variance(value, returns)
            for batch in batches.epoch(targets, start_log_prob, shuffle):
                yield batch, diagnostics

    def _scale_rewards(self, rollout: Rollout) -> Rollout:
        if self.group.sum(torch.tensor(float(rollout.follows_glitch))):
            for moments in self._return_statistics().values():
                moments.forget()
        if self._env.norm_reward:
            self._discounted_returns.update(rollout.return_moments, self.group)
        self.model.set_reward_unit(
            self._discounted_returns.divisor() / (self._env.reward_scale or 1)
        )
        return replace(rollout, reward=rollout.reward / self.model.reward_unit)

    @torch.no_grad()
    def _log_probs(self, rollout: Rollout) -> Tensor:
        def log_prob(obs: Observations, hidden: Tensor, action: Tensor) -> Tensor:
            return self.model.act(obs, hidden)[0].log_prob(action)

        columns = rollout.hidden.flatten(0, 1), rollout.action.flatten(0, 1)
        return in_chunks(log_prob, rollout.flat_obs, *columns)

    def _past_kl_limit(self, stats: Stats) -> bool:
        if self._options.target_kl is None:
            return False
        if "approx_kl" not in stats:
            raise ConfigError("learner.target_kl needs a policy that reports approx_kl.")
        return bool(stats["approx_kl"] > self._options.target_kl)
