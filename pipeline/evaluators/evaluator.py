"""Scores one snapshot of the model, in envs of its own."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.config.schema import SUCCESS_KEY, Config
from pipeline.envs.factory import EnvFactory
from pipeline.envs.managers.manager import EnvManager
from pipeline.errors import ConfigError
from pipeline.models.actor_critic import ActorCritic
from pipeline.models.build import build_model

_FRESH_EPISODES = 2**20  # episode numbers that are set aside for each snapshot's confirmation
_SMALLEST_ROUND = 5  # fewer episodes say too little about their spread


class Episodes(NamedTuple):
    returns: list[float]
    lengths: list[int]
    truncated: int  # how many were stopped at evaluator.max_episode_steps
    info: dict[str, list[float]]  # for the keys that the env gave; NaN where an episode lacked one

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    def values(self, key: str | None) -> np.ndarray:
        """Those of a key of `info`, or with None the returns."""
        values = np.array(self.returns if key is None else self.info.get(key, []))
        return values[~np.isnan(values)]

    def mean_info(self) -> dict[str, float]:
        return {key: float(self.values(key).mean()) for key in self.info}

    def plus(self, more: "Episodes") -> "Episodes":
        info = {
            key: [
                x for part in (self, more) for x in part.info.get(key, [np.nan] * len(part.returns))
            ]
            for key in self.info | more.info
        }
        lengths, truncated = self.lengths + more.lengths, self.truncated + more.truncated
        return Episodes(self.returns + more.returns, lengths, truncated, info)


class Score(NamedTuple):
    episodes: Episodes
    metric: float  # the mean of `evaluator.metric`: over the fresh episodes, if there are any
    fresh: Episodes | None = None  # played because `episodes` reached the stop value
    confirmed: bool = False


class Evaluator:
    """Every snapshot meets the same episode seeds, so a score depends on the snapshot alone."""

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        torch.set_num_threads(1)  # for a background process; the trainer's own has one already
        self._config = own = config.evaluator
        self._goal = config.env.stop_value
        self._counted_keys = (SUCCESS_KEY, *config.env.info_sum_keys)  # 0 until the env gives them
        self._model = build_model(config, envs.layout, own.device, "evaluator.device")
        self._build_envs = functools.partial(envs.build, range(min(own.env_num, own.n_episode)))
        self._envs, self._envs_failed = self._build_envs(), False

    def submit(
        self, weights: dict[str, Tensor], env_step: int, to_beat: float | None
    ) -> Callable[[], Score]:
        """Returns a function that gives the score. `BackgroundEvaluators` scores meanwhile."""
        return functools.partial(self.score, weights, env_step, to_beat)

    def score(self, weights: dict[str, Tensor], env_step: int, to_beat: float | None) -> Score:
        """Given `to_beat`, stop after the short evaluation unless its mean is higher."""
        if self._envs_failed:  # they may be in any state
            self._envs.close()
            self._envs = self._build_envs()
        self._model.load_state_dict(weights)
        self._envs_failed = True
        score = self._score(env_step, to_beat)
        self._envs_failed = False
        return score

    def _score(self, env_step: int, to_beat: float | None) -> Score:
        config = self._config
        episodes = self._play(config.n_episode_short or config.n_episode, rewind=True)
        mean = self._metric(episodes)[0]
        # A rate of success often ties, and then the return decides.
        if to_beat is None or mean > to_beat or (config.info_key and mean == to_beat):
            episodes = episodes.plus(self._play(config.n_episode - len(episodes.returns)))
        mean = self._metric(episodes)[0]
        if self._goal is None or is_below(mean, self._goal) or not config.n_episode_confirm:
            return Score(episodes, mean)
        fresh, confirmed = self._confirm(self._goal, env_step)
        if len(fresh.values(config.info_key)) or config.info_key in self._counted_keys:
            mean = self._metric(fresh)[0]
        return Score(episodes, mean, fresh, confirmed)

    def _confirm(self, goal: float, env_step: int) -> tuple[Episodes, bool]:
        """A run tries many snapshots, so a pass must clear the goal by a standard error.

        It gives up after the first round of episodes at which that has become unlikely.
        """
        self._envs.skip_ahead(episodes=(env_step + 1) * _FRESH_EPISODES, steps=0)
        fresh, count = Episodes([], [], 0, {}), self._config.n_episode_confirm
        key, confirmed = self._config.info_key, False
        while left := count - len(fresh.returns):
            fresh = fresh.plus(self._play(min(left, max(self._envs.count, _SMALLEST_ROUND))))
            if key not in self._counted_keys and len(fresh.values(key)) < min(2, count):
                continue  # few episodes give this key, and one value has no spread
            mean, error = self._metric(fresh)
            if is_below(mean + error, goal):
                return fresh, False
            confirmed = not is_below(mean - error, goal)
        return fresh, confirmed

    def _metric(self, episodes: Episodes) -> tuple[float, float]:
        """The mean, and its standard error."""
        values = episodes.values(key := self._config.info_key)
        if not len(values):
            if key in self._counted_keys:
                return 0.0, 0.0
            raise ConfigError(f"evaluator.metric: no evaluation episode had '{key}' in its info.")
        count = len(values)
        return float(values.mean()), float(values.std(ddof=1) / count**0.5) if count > 1 else 0.0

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
    info = np.full((n_episode + envs.count, len(envs.episode_info.names)), np.nan)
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
            if step.info is not None:
                info[played : played + envs.count][active] = step.info[active]
            active = active & ~step.ended
            truncated += int((active & (length >= max_episode_steps)).sum())
            active &= length < max_episode_steps
        returns += total[playing].tolist()
        lengths += length[playing].tolist()
    columns = zip(
        envs.episode_info.names, envs.episode_info.filled(info[:n_episode]).T, strict=True
    )
    given = {name: column.tolist() for name, column in columns if not np.isnan(column).all()}
    return Episodes(returns, lengths, truncated, given)
