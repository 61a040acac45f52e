"""How the collector turns the actor's outputs into actions. A policy names one of these."""

from typing import NamedTuple, Protocol, cast

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import PolicyConfig
from pipeline.models.actor import Actor
from pipeline.models.random_actor import Uniform
from pipeline.rl.schedules import epsilons, schedule_factor


class WarmUp(NamedTuple):
    """The steps with which a replay is filled before learning begins."""

    steps: int
    is_trained: bool  # the actor comes from `init_from`


class Stage(NamedTuple):
    """All that changes in the way of choosing as a run goes on. `choose` itself can be compiled."""

    is_warming_up: bool
    epsilons: Tensor | None = None  # one for each env


class EpsilonConfig(Protocol):
    explore_share_end: float
    explore_decay_env_steps: int
    epsilon_max: float
    epsilon_floor: float


class Sampling:
    """From the actor's own distribution; uniformly during the warm-up.

    A trained actor takes part in its warm-up, or it would unlearn what it does well. Its share of
    the actions falls evenly from all in the first env to none in the last.
    """

    def __init__(self, config: PolicyConfig, actor: Actor, warm_up: WarmUp) -> None:
        self._config = config
        self._actor = actor
        self._warm_up = warm_up

    def stage(self, env_steps: np.ndarray) -> Stage:
        """`env_steps` has the count of each env."""
        return Stage(is_warming_up=int(env_steps.sum()) < self._warm_up.steps)

    def choose(
        self, outputs: Tensor, mask: Tensor | None, stage: Stage, generator: torch.Generator
    ) -> Tensor:
        if not stage.is_warming_up:
            return self._actor.distribution(outputs, mask).sample(generator)
        random = Uniform(self._actor.layout, len(outputs), mask, outputs.device).sample(generator)
        if not self._warm_up.is_trained:
            return random
        own = self._actor.distribution(outputs, mask).sample(generator)
        random_share = torch.linspace(0, 1, len(outputs), device=outputs.device)
        return _mixed(own, random, random_share, generator)


class EpsilonGreedy(Sampling):
    """Greedy, but for each env's own chance of a random valid action. It reads DQN's keys."""

    def stage(self, env_steps: np.ndarray) -> Stage:
        chances = self._epsilons(len(env_steps), int(env_steps.sum()) - self._warm_up.steps)
        return Stage(is_warming_up=False, epsilons=torch.tensor(chances, device=self._actor.device))

    def choose(
        self, outputs: Tensor, mask: Tensor | None, stage: Stage, generator: torch.Generator
    ) -> Tensor:
        greedy = self._actor.distribution(outputs, mask).mode()
        random = self._actor.distribution(torch.zeros_like(outputs), mask).sample(generator)
        assert stage.epsilons is not None
        return _mixed(greedy, random, stage.epsilons, generator)

    def _epsilons(self, count: int, steps_since_warm_up: int) -> list[float]:
        if steps_since_warm_up < 0 and not self._warm_up.is_trained:
            return [1.0] * count
        config = cast(EpsilonConfig, self._config)
        progress = max(steps_since_warm_up, 0) / config.explore_decay_env_steps
        share = schedule_factor("linear", progress, config.explore_share_end)
        return epsilons(count, share, config.epsilon_max, config.epsilon_floor)


def _mixed(own: Tensor, random: Tensor, chance: Tensor, generator: torch.Generator) -> Tensor:
    """Take each env's random action with that env's `chance`, and otherwise its own."""
    draw = torch.empty_like(chance).uniform_(generator=generator)
    return torch.where((draw < chance)[:, None], random, own)


EXPLORATIONS = {"sampling": Sampling, "epsilon_greedy": EpsilonGreedy}
