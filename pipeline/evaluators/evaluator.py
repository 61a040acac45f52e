"""Scores one snapshot of the model, in envs of its own."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.evaluators.acting import Evidence, can_sample, sampling_wins
from pipeline.evaluators.episodes import Episodes, play, step_limit
from pipeline.evaluators.metric import FEW_EPISODES, Metric
from pipeline.models.build import build_model
from pipeline.system.seeding import derive_seed

_FRESH_EPISODES = 2**20  # episode numbers that are set aside for each snapshot's confirmation


class Score(NamedTuple):
    episodes: Episodes
    metric: Metric  # `evaluator.metric`: over the fresh episodes, if there are any
    sampled: bool = False
    greedy: Episodes | None = None  # if it was played, and the sampling agent is scored instead
    fresh: Episodes | None = None  # played because `episodes` reached the stop value
    confirmed: bool = False


class Evaluator:
    """Every snapshot meets the same episodes and noise, whenever it is scored."""

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        torch.set_num_threads(1)  # for a background process; the trainer's own has one already
        self._config = own = config.evaluator
        self._agent = own.agent if can_sample(config) else "greedy"
        self._goal = config.env.stop_value
        self._seed = config.seed
        self._source = envs.source
        self._model = build_model(config, envs.layout, own.device, "evaluator.device")
        self._generator: torch.Generator | None = None  # None plays greedily
        self._build_envs = functools.partial(envs.build, range(min(own.env_num, own.n_episode)))
        self._envs, self._envs_failed = self._build_envs(), False

    def submit(
        self, weights: dict[str, Tensor], env_step: int, to_beat: float | None, evidence: Evidence
    ) -> Callable[[], Score]:
        """Returns a function that gives the score. `BackgroundEvaluators` scores meanwhile."""
        return functools.partial(self.score, weights, env_step, to_beat, evidence)

    def score(
        self,
        weights: dict[str, Tensor],
        env_step: int,
        to_beat: float | None,
        evidence: Evidence | None = None,
    ) -> Score:
        """Given `to_beat`, stop after the short evaluation unless its mean is higher."""
        if self._envs_failed:  # they may be in any state
            self._envs.close()
            self._envs = self._build_envs()
        self._model.load_state_dict(weights)
        self._envs_failed = True
        score = self._first_score(to_beat, evidence or Evidence())
        goal = self._goal
        if goal is not None and self._config.n_episode_confirm and score.metric.reaches(goal):
            score = self._confirm(score, goal, env_step)
        self._envs_failed = False
        return score

    def close(self) -> None:
        self._envs.close()

    def _first_score(self, to_beat: float | None, evidence: Evidence) -> Score:
        key = self._config.info_key
        sampled = self._agent == "sampled"
        episodes = self._usual_episodes(to_beat, sampled)
        episodes.require_a_whole_one()
        metric = episodes.metric(key)
        is_at_goal = self._goal is not None and metric.reaches(self._goal)
        if self._agent == "auto" and not is_at_goal and evidence.doubts(episodes, key):
            others = self._usual_episodes(to_beat, sampled=True)
            if sampling_wins(episodes, others, key):
                return Score(others, others.metric(key), sampled=True, greedy=episodes)
        return Score(episodes, metric, sampled)

    def _usual_episodes(self, to_beat: float | None, sampled: bool) -> Episodes:
        config = self._config
        first, count = config.n_episode_short or config.n_episode, config.n_episode
        if sampled and self._agent == "auto":  # even where one greedy episode tells all
            first, count = max(first, FEW_EPISODES), max(count, FEW_EPISODES)
        self._go_to(0, sampled)
        episodes = self._play(first)
        if first < count and self._may_beat(episodes, to_beat):
            episodes = episodes.plus(self._play(count - first))
        return episodes

    def _may_beat(self, episodes: Episodes, to_beat: float | None) -> bool:
        if to_beat is None or episodes.failed == len(episodes):
            return True
        key = self._config.info_key
        if (mean := episodes.metric(key).mean) is None:
            return False
        # A rate of success often ties, and then the return decides.
        return mean > to_beat if key is None else mean >= to_beat

    def _confirm(self, score: Score, goal: float, env_step: int) -> Score:
        """A run tries many snapshots, so a pass must clear the goal by a standard error.

        It gives up after the first round of episodes at which that has become unlikely.
        """
        key, count = self._config.info_key, self._config.n_episode_confirm
        round_size = max(self._envs.count, FEW_EPISODES)
        self._go_to((env_step + 1) * _FRESH_EPISODES, score.sampled)
        fresh = self._play(min(count, round_size))
        while len(fresh) < count and fresh.metric(key).reaches(goal, errors=1):
            fresh = fresh.plus(self._play(min(count - len(fresh), round_size)))
        fresh.require_a_whole_one()
        metric = fresh.metric(key)
        return score._replace(metric=metric, fresh=fresh, confirmed=metric.reaches(goal, errors=-1))

    def _go_to(self, episode: int, sampled: bool) -> None:
        """The next episodes are those from this number on."""
        self._envs.skip_ahead(episodes=episode, steps=0)
        self._generator = None
        if sampled:
            seed = derive_seed(self._seed, "evaluation actions", episode)
            self._generator = torch.Generator(self._model.device).manual_seed(seed)

    def _play(self, count: int) -> Episodes:
        limit = step_limit(self._config.max_episode_steps, self._source)
        return play(self._envs, self._source, self._model.actor, count, limit, self._generator)
