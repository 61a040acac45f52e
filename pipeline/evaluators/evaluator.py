"""Scores one snapshot of the model, in envs of its own."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.envs.managers.manager import EnvManager
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.build import build_model

_FRESH_EPISODES = 2**20  # episode numbers that are set aside for each snapshot's confirmation
_SMALLEST_ROUND = 5  # fewer episodes say too little about their spread


class Episodes(NamedTuple):
    returns: list[float]
    lengths: list[int]
    truncated: int  # how many were stopped at evaluator.max_episode_steps

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def standard_error(self) -> float:
        count = len(self.returns)
        return float(np.std(self.returns, ddof=1) / count**0.5) if count > 1 else 0.0

    def plus(self, more: "Episodes") -> "Episodes":
        return Episodes(
            self.returns + more.returns,
            self.lengths + more.lengths,
            self.truncated + more.truncated,
        )


class Score(NamedTuple):
    episodes: Episodes
    fresh: Episodes | None = None  # played because `episodes` reached the stop value
    confirmed: bool = False


class Evaluator:
    """Every snapshot meets the same episode seeds, so a score depends on the snapshot alone."""

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        torch.set_num_threads(1)  # for a background process; the trainer's own has one already
        self._config = own = config.evaluator
        self._goal = config.env.stop_value
        self._model = build_model(config, envs.layout, own.device, "evaluator.device")
        self._envs = envs.build(range(min(own.env_num, own.n_episode)))

    def submit(
        self, weights: dict[str, Tensor], env_step: int, to_beat: float | None
    ) -> Callable[[], Score]:
        """Scores at once. `BackgroundEvaluators` has the same method, and scores meanwhile."""
        score = self.score(weights, env_step, to_beat)
        return lambda: score

    def score(self, weights: dict[str, Tensor], env_step: int, to_beat: float | None) -> Score:
        """Given `to_beat`, stop after the short evaluation unless its mean is higher."""
        config = self._config
        self._model.load_state_dict(weights)
        episodes = self._play(config.n_episode_short or config.n_episode, rewind=True)
        if to_beat is None or episodes.mean_return > to_beat:
            episodes = episodes.plus(self._play(config.n_episode - len(episodes.returns)))
        if self._goal is None or episodes.mean_return < self._goal or not config.n_episode_confirm:
            return Score(episodes)
        return Score(episodes, *self._confirm(self._goal, env_step))

    def _confirm(self, goal: float, env_step: int) -> tuple[Episodes, bool]:
        """A run tries many snapshots, so a pass must clear the goal by a standard error.

        It gives up after the first round of episodes at which that has become unlikely.
        """
        self._envs.skip_ahead(episodes=(env_step + 1) * _FRESH_EPISODES, steps=0)
        fresh, count = Episodes([], [], 0), self._config.n_episode_confirm
        while left := count - len(fresh.returns):
            fresh = fresh.plus(self._play(min(left, max(self._envs.count, _SMALLEST_ROUND))))
            if is_below(fresh.mean_return + fresh.standard_error, goal):
                return fresh, False
        return fresh, not is_below(fresh.mean_return - fresh.standard_error, goal)

    def _play(self, count: int, rewind: bool = False) -> Episodes:
        return play(self._envs, self._model, count, self._config.max_episode_steps, rewind=rewind)

    def close(self) -> None:
        self._envs.close()


def is_below(value: float, goal: float) -> bool:
    """Equal returns may have a mean that is off by a rounding error."""
    return value < goal and not math.isclose(value, goal)


@torch.no_grad()
def play(
    envs: EnvManager,
    model: ActorCritic,
    n_episode: int,
    max_episode_steps: int,
    generator: torch.Generator | None = None,
    rewind: bool = True,
) -> Episodes:
    """Greedy episodes, or sampled ones given a generator.

    Each round gives every env one episode. Taking the first to finish would favour short ones.
    """
    returns, lengths, truncated = [], [], 0
    for played in range(0, n_episode, envs.count):
        playing = np.arange(envs.count) < n_episode - played
        active, total, length = playing, np.zeros(envs.count), np.zeros(envs.count, int)
        obs, hidden = envs.reset(rewind and played == 0), model.initial_hidden(envs.count)
        while active.any():
            distribution, hidden = model.act(model.inputs(obs), hidden)
            action = distribution.mode() if generator is None else distribution.sample(generator)
            step = envs.step(action.cpu().numpy(), active)
            restarted = active & ~step.valid  # its worker failed: only a whole episode counts
            total, length = (total + step.reward) * ~restarted, (length + step.valid) * ~restarted
            obs, hidden = step.obs, model.reset_hidden(hidden, restarted)
            active = active & ~step.ended
            truncated += int((active & (length >= max_episode_steps)).sum())
            active &= length < max_episode_steps
        returns += total[playing].tolist()
        lengths += length[playing].tolist()
    return Episodes(returns, lengths, truncated)
