"""Adding a reward model's bonus to a rollout, and training that model."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from pipeline.compiler.compiler import Compiler
from pipeline.errors import ConfigError
from pipeline.learners.optimiser import FlatAdam
from pipeline.reward_models.reward_model import LearntRewardModel, RewardModel
from pipeline.rl.data import Rollout, take_rows
from pipeline.rl.moments import Moments


class Bonus:
    """The last link of the reward chain. Only the policy's targets ever see its result."""

    def __init__(self, model: RewardModel, compiler: Compiler) -> None:
        self._model = model
        self._training = None
        if isinstance(model, LearntRewardModel):
            self._training = _Training(model, compiler)
        self.row: dict[str, float] = {}  # what to log about the latest rollout

    def __call__(self, rollout: Rollout) -> Rollout:
        """Take a rollout with training rewards, and return it with the bonus added."""
        bonus = self._estimate(rollout)
        moments = Moments.of_valid(bonus, rollout.valid).pooled(self._model.process_group)
        self.row = {"bonus_mean": float(moments.mean), "bonus_std": float(moments.variance.sqrt())}
        if self._training is not None:
            self.row["reward_model_loss"] = self._training.learn(rollout)
        return replace(rollout, reward=rollout.reward + bonus)

    def state_dict(self) -> dict[str, Any]:
        """Each rank has its own, as a user's model may count only what its rank has seen."""
        optimiser = None if self._training is None else self._training.optimiser.state_dict()
        return {"model": self._model.state_dict(), "optimiser": optimiser}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._model.load_state_dict(state["model"])
        if self._training is not None:
            self._training.optimiser.load_state_dict(state["optimiser"])

    @torch.no_grad()
    def _estimate(self, rollout: Rollout) -> Tensor:
        name = f"reward_model.type: {type(self._model).__name__}.estimate"
        bonus = self._model.estimate(rollout)
        if not isinstance(bonus, Tensor) or bonus.shape != rollout.valid.shape:
            raise ConfigError(
                f"{name} must return a tensor of the rollout's shape, {tuple(rollout.valid.shape)}."
            )
        bonus = torch.where(rollout.valid, bonus.to(rollout.reward), 0)
        if not bonus.isfinite().all():
            raise ConfigError(f"{name} returned NaN or infinity.")
        return bonus


class _Training:
    def __init__(self, model: LearntRewardModel, compiler: Compiler) -> None:
        self._model = model
        trained = {name: value for name, value in model.named_parameters() if value.requires_grad}
        if not trained:
            raise ConfigError(
                f"reward_model.type: {type(model).__name__} has no parameter to learn. Extend "
                "RewardModel in place of LearntRewardModel."
            )
        self.optimiser = FlatAdam(trained, epsilon=1e-8)
        self._compiled_step = compiler.compiled(self._step, model)

    def learn(self, rollout: Rollout) -> float:
        """Train on minibatches drawn with replacement, and return their mean loss."""
        config = self._model.config
        with torch.no_grad():
            samples = {
                key: item.flatten(0, 1) for key, item in self._model.samples(rollout).items()
            }
        # A rank without a valid step must still take part in the exchange of gradients.
        chances = rollout.valid.flatten().double().clamp(min=1e-30)
        count = config.update_per_collect * config.batch_size
        batches = chances.multinomial(count, replacement=True).split(config.batch_size)
        rate = chances.new_tensor(config.learning_rate)
        losses = [self._compiled_step(take_rows(samples, rows), rate) for rows in batches]
        return float(torch.stack(losses).mean())

    def _step(self, batch: dict[str, Tensor], learning_rate: Tensor) -> Tensor:
        loss = self._model.loss(batch)
        gradient = self.optimiser.gradient(loss)
        group = self._model.process_group
        if group.size > 1:
            gradient = gradient._replace(values=group.sum(gradient.values) / group.size)
        self.optimiser.step(gradient, learning_rate)
        return loss.detach()
