"""Scores one snapshot of the model, in envs of its own."""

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


class Episodes(NamedTuple):
    returns: list[float]
    lengths: list[int]
    truncated: int  # how many were stopped at evaluator.max_episode_steps

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


class Evaluator:
    """Every snapshot meets the same episode seeds, so a score depends on the snapshot alone."""

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        torch.set_num_threads(1)  # for a background process; the trainer's own has one already
        self._config = own = config.evaluator
        self._model = build_model(config, envs.layout, own.device, "evaluator.device")
        self._envs = envs.build(range(min(own.env_num, own.n_episode)))

    def submit(self, weights: dict[str, Tensor], to_beat: float | None) -> Callable[[], Episodes]:
        """Scores at once. `BackgroundEvaluators` has the same method, and scores meanwhile."""
        episodes = self.score(weights, to_beat)
        return lambda: episodes

    def score(self, weights: dict[str, Tensor], to_beat: float | None) -> Episodes:
        """Given `to_beat`, stop after the short evaluation unless its mean is higher."""
        config = self._config
        self._model.load_state_dict(weights)
        count = config.n_episode_short or config.n_episode
        first = play(self._envs, self._model, count, config.max_episode_steps)
        if count == config.n_episode or (to_beat is not None and first.mean_return <= to_beat):
            return first
        count = config.n_episode - count
        rest = play(self._envs, self._model, count, config.max_episode_steps, rewind=False)
        return Episodes(
            first.returns + rest.returns,
            first.lengths + rest.lengths,
            first.truncated + rest.truncated,
        )

    def close(self) -> None:
        self._envs.close()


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
