"""Turns a rollout into steps of the optimiser, for any policy."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.errors import ConfigError, RunError
from pipeline.machine import available_cores
from pipeline.models.compute import is_large, torch_threads
from pipeline.policies.policy import Policy
from pipeline.rl.data import Minibatch, Observations, Rollout, in_chunks
from pipeline.rl.moments import RunningMoments, explained_variance
from pipeline.rl.schedules import rate_factor
from pipeline.seeding import derive_seed
from pipeline.workers.minibatches import Minibatches
from pipeline.workers.optimiser import FlatAdam, clip_gradient


class Learner:
    def __init__(self, config: Config, policy: Policy) -> None:
        self._config, self._env, self._seed = config.learner, config.env, config.seed
        self._decay_steps = config.learner.lr_decay_env_steps or config.budget
        self.policy, self.model, self._team = policy, policy.model, policy.team
        self._optimiser = FlatAdam(policy.parameters())
        self._discounted_returns = RunningMoments().to(self.model.device)
        self._threads = config.learner.threads or (available_cores() if is_large(policy) else 1)
        self._rollouts_lag = config.runner.type == "parallel"
        self._updates = 0

    def train(self, rollout: Rollout, env_steps: int) -> dict[str, float]:
        """One update, `env_steps` into the run. Returns its mean statistics."""
        config = self._config
        progress = env_steps / self._decay_steps
        rate = config.learning_rate * rate_factor(
            config.lr_schedule, progress, config.min_lr_lambda
        )
        with torch_threads(self._threads), _denormals_flushed():
            stats = self._epochs(self._scale_rewards(rollout.to(self.model.device)), rate)
        self.model.normaliser.update(rollout.obs_moments, self._team)
        self._updates += 1
        if not all(tensor.isfinite().all() for tensor in self.policy.state_dict().values()):
            raise RunError(
                f"Training diverged in update {self._updates}: the weights hold NaN or infinity. "
                "Checkpoints were left as they were. Try a lower learner.learning_rate, "
                "env.norm_obs=true or env.norm_reward=true."
            )
        return stats | {"learning_rate": rate}

    def state_dict(self) -> dict[str, Any]:
        parts = self._stateful_parts()
        return {name: part.state_dict() for name, part in parts.items()} | {
            "updates": self._updates
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, part in self._stateful_parts().items():
            part.load_state_dict(state[name])
        self._updates = state["updates"]

    def _stateful_parts(self) -> dict[str, Any]:
        returns = self._discounted_returns
        return {"policy": self.policy, "optimiser": self._optimiser, "discounted_returns": returns}

    def _scale_rewards(self, rollout: Rollout) -> Rollout:
        if self._env.norm_reward:
            self._discounted_returns.update(rollout.return_moments, self._team)
        self.model.reward_unit = self._discounted_returns.divisor() / self._env.reward_scale
        return replace(rollout, reward=rollout.reward / self.model.reward_unit)

    def _epochs(self, rollout: Rollout, rate: float) -> dict[str, float]:
        config, policy = self._config, self.policy
        batches = Minibatches(rollout, config.batch_size, self.model.unroll_len, self._team)
        if not batches.count:
            return {}
        shuffle = torch.Generator()
        shuffle.manual_seed(derive_seed(self._seed, "shuffle", self._team.rank, self._updates))
        start_log_prob = self._log_probs(rollout) if self._rollouts_lag else None
        log: list[dict[str, Tensor]] = []
        for epoch in range(config.epoch_per_collect):
            if epoch == 0 or policy.recompute_adv:
                with torch.no_grad():
                    targets = policy.targets(rollout)
            if epoch == 0:
                fit = explained_variance(
                    targets.value[rollout.valid], targets.returns[rollout.valid]
                )
            minibatches = batches.epoch(targets, start_log_prob, shuffle)
            if not all(self._step(batch, rate, log) for batch in minibatches):
                break
        with torch.no_grad():
            means = {name: torch.stack([row[name] for row in log]).mean() for name in log[0]}
        if self.model.critic is not None:
            means["explained_variance"] = fit
        values = torch.stack(list(means.values())).tolist()  # one transfer from the device
        return dict(zip(means, values, strict=True)) | {"minibatches": len(log)}

    @torch.no_grad()
    def _log_probs(self, rollout: Rollout) -> Tensor:
        def log_prob(obs: Observations, memory: Tensor, action: Tensor) -> Tensor:
            return self.model.act(obs, memory)[0].log_prob(action)

        columns = rollout.memory.flatten(0, 1), rollout.action.flatten(0, 1)
        return in_chunks(log_prob, rollout.flat_obs, *columns)

    def _step(self, batch: Minibatch, rate: float, log: list[dict[str, Tensor]]) -> bool:
        """Learn from one minibatch. Returns False, and leaves the weights, past the KL limit."""
        config = self._config
        loss, stats = self.policy.loss(batch)
        gradient = self._optimiser.gradient(loss)
        stats = {name: value.detach() for name, value in stats.items()}
        if self._team.size > 1:
            gradient, stats = self._average(gradient, stats, len(batch.action))
        stats["grad_norm"] = clip_gradient(gradient, config.grad_clip_type, config.grad_clip_value)
        log.append(stats)
        if config.target_kl is not None:
            if "approx_kl" not in stats:
                raise ConfigError("learner.target_kl needs a policy that reports approx_kl.")
            if stats["approx_kl"] > config.target_kl:
                return False
        self._optimiser.step(gradient, rate)
        self.policy.after_step()
        return True

    def _average(
        self, gradient: Tensor, stats: dict[str, Tensor], rows: int
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Over the team, weighted by rows, in a single exchange."""
        packed = torch.cat([gradient, torch.stack([*stats.values(), gradient.new_ones(())])])
        total = self._team.sum(packed * rows)
        gradient, values = (total[:-1] / total[-1]).split([len(gradient), len(stats)])
        return gradient, dict(zip(stats, values, strict=True))


@contextlib.contextmanager
def _denormals_flushed() -> Iterator[None]:
    """The moments of unused weights decay into denormal numbers, on which a CPU crawls.

    The setting would reach an in-process env's arithmetic too, so it ends with the update.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
