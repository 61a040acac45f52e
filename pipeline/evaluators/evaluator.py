"""Scores one snapshot of the model, in envs of its own."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import EvaluatorConfig
from pipeline.envs.managers.manager import EnvManager
from pipeline.models.actor_critic import ActorCritic


class Episodes(NamedTuple):
    returns: list[float]
    lengths: list[int]
    cut: int  # how many had not ended at the step limit

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


class Evaluator:
    """Every snapshot meets the same episode seeds, so a score depends on the snapshot alone."""

    def __init__(self, config: EvaluatorConfig, envs: EnvManager, model: ActorCritic) -> None:
        """`model` is the evaluator's own copy."""
        self._config, self._envs, self._model = config, envs, model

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
            first.returns + rest.returns, first.lengths + rest.lengths, first.cut + rest.cut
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
    returns, lengths, cut = [], [], 0
    for played in range(0, n_episode, envs.count):
        playing = np.arange(envs.count) < n_episode - played
        active, total, length = playing, np.zeros(envs.count), np.zeros(envs.count, int)
        obs, memory = envs.reset(rewind and played == 0), model.blank_memory(envs.count)
        while active.any():
            distribution, memory = model.act(model.inputs(obs), memory)
            action = distribution.mode() if generator is None else distribution.sample(generator)
            step = envs.step(action.cpu().numpy(), active)
            restarted = active & ~step.valid  # its worker failed: only a whole episode counts
            total, length = (total + step.reward) * ~restarted, (length + step.valid) * ~restarted
            obs, memory = step.obs, model.forget(memory, restarted)
            active = active & ~step.ended
            cut += int((active & (length >= max_episode_steps)).sum())
            active &= length < max_episode_steps
        returns += total[playing].tolist()
        lengths += length[playing].tolist()
    return Episodes(returns, lengths, cut)
