"""How the collector turns the actor's outputs into actions. A policy names one of these."""

from typing import Any

import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.random_model import Uniform
from pipeline.rl.schedules import epsilons, schedule_factor


class Sampling:
    """From the policy's own distribution; uniformly during the learner's warm-up.

    An agent from `init_from` takes part in its warm-up, or it would unlearn what it does well. Its
    share of the actions runs evenly over the envs, from all to none.
    """

    def __init__(self, config: Config, model: ActorCritic, generator: torch.Generator) -> None:
        self._model, self._generator = model, generator
        self._policy: Any = config.policy
        self._warm_up_steps = config.learner.warm_up_steps
        self._is_trained = config.init_from is not None

    def choose(self, outputs: Tensor, mask: Tensor | None, env_steps: int) -> Tensor:
        if env_steps >= self._warm_up_steps:
            return self._model.distribution(outputs, mask).sample(self._generator)
        uniform = Uniform(self._model.layout, len(outputs), mask, outputs.device)
        random = uniform.sample(self._generator)
        if not self._is_trained:
            return random
        own = self._model.distribution(outputs, mask).sample(self._generator)
        draw = outputs.new_empty(len(outputs)).uniform_(generator=self._generator)
        random_share = torch.linspace(0, 1, len(outputs), device=outputs.device)
        return torch.where((draw < random_share)[:, None], random, own)


class EpsilonGreedy(Sampling):
    """Greedy, but for each env's own chance of a random valid action. It reads DQN's keys."""

    def choose(self, outputs: Tensor, mask: Tensor | None, env_steps: int) -> Tensor:
        greedy = self._model.distribution(outputs, mask).mode()
        random = self._model.distribution(torch.zeros_like(outputs), mask).sample(self._generator)
        draw = outputs.new_empty(len(outputs)).uniform_(generator=self._generator)
        epsilon = outputs.new_tensor(self._epsilons(len(outputs), env_steps - self._warm_up_steps))
        return torch.where((draw < epsilon)[:, None], random, greedy)

    def _epsilons(self, count: int, steps: int) -> list[float]:
        if steps < 0 and not self._is_trained:
            return [1.0] * count
        policy = self._policy
        progress = max(steps, 0) / policy.explore_decay_env_steps
        share = schedule_factor("linear", progress, policy.explore_share_end)
        return epsilons(count, share, policy.epsilon_max, policy.epsilon_floor)


EXPLORATIONS = {"sampling": Sampling, "epsilon_greedy": EpsilonGreedy}
