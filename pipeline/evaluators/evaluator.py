"""Scores one snapshot of the model, in envs of its own."""

from typing import NamedTuple

import torch

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.envs.managers.manager import EnvManager
from pipeline.evaluators.acting import can_sample, sampling_wins
from pipeline.evaluators.best import Result
from pipeline.evaluators.episodes import Episodes, play, step_limit
from pipeline.evaluators.metric import FEW_EPISODES, Metric
from pipeline.evaluators.snapshot import Snapshot
from pipeline.models.build import build_networks
from pipeline.system.seeding import derive_seed

_FRESH_EPISODES = 2**20  # episode numbers that are set aside for each snapshot's confirmation


class Score(NamedTuple):
    episodes: Episodes
    metric: Metric  # `evaluator.metric`: over the fresh episodes, if there are any
    sampled: bool = False
    greedy: Episodes | None = None  # if it was played, and the sampling agent is scored instead
    fresh: Episodes | None = None  # played because `episodes` reached the stop value
    confirmed: bool = False
    against_past: float | None = None  # in self-play, the mean return against earlier snapshots
    rating: float | None = None

    def result(self) -> Result:
        """Sum it up. The mean of fresh episodes replaces a score that may be luck."""
        return Result(
            metric=self.metric.mean,
            mean_return=(self.fresh or self.episodes).mean_return,
            confirmed=self.confirmed,
            share=self.metric.share,
            sampled=self.sampled,
            rating=self.rating,
        )


class Evaluator:
    """Every snapshot meets the same episodes and noise, whenever it is scored."""

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        torch.set_num_threads(1)  # for a background process; the trainer's own has one already
        self._config = config.evaluator
        self._agent = config.evaluator.agent if can_sample(config) else "greedy"
        self._goal = config.env.stop_value
        self._seed = config.seed
        self._model = build_networks(
            config, envs.layout, config.evaluator.device, "evaluator.device"
        )
        self._generator: torch.Generator | None = None  # None plays greedily
        self._factory = envs
        self._envs = self._build_envs()
        self._envs_failed = False

    def begin(self, snapshot: Snapshot) -> None:
        """Do nothing: `score` does the work. `BackgroundEvaluators` gets a head start here."""

    def score(self, snapshot: Snapshot) -> Score:
        """Play the usual episodes, and then fresh ones if the score has reached the stop value."""
        if self._envs_failed:  # they may be in any state
            self._envs.close()
            self._envs = self._build_envs()
        self._model.load_state_dict(snapshot.weights)
        self._envs_failed = True  # until we reach the end
        score = self._first_score(snapshot)
        goal = self._goal
        if goal is not None and self._config.n_episode_confirm and score.metric.reaches(goal):
            score = self._confirm(score, goal, snapshot.env_step)
        self._envs_failed = False
        return score

    def close(self) -> None:
        self._envs.close()

    def _build_envs(self) -> EnvManager:
        return self._factory.build(range(min(self._config.env_num, self._config.n_episode)))

    def _first_score(self, snapshot: Snapshot) -> Score:
        """Score the agent that the config names. Under `auto`, sample if greedy play looks poor."""
        key = self._config.info_key
        sampled = self._agent == "sampled"
        episodes = self._usual_episodes(snapshot.to_beat, sampled)
        episodes.require_a_whole_one()
        metric = episodes.metric(key)
        is_at_goal = self._goal is not None and metric.reaches(self._goal)
        if self._agent == "auto" and not is_at_goal and snapshot.evidence.doubts(episodes, key):
            others = self._usual_episodes(snapshot.to_beat, sampled=True)
            if sampling_wins(episodes, others, key):
                return Score(others, others.metric(key), sampled=True, greedy=episodes)
        return Score(episodes, metric, sampled)

    def _usual_episodes(self, to_beat: float | None, sampled: bool) -> Episodes:
        """Play the short evaluation, and the rest unless its mean is below `to_beat`."""
        count = self._config.n_episode
        first = self._config.n_episode_short or count
        if sampled and self._agent == "auto":  # even where one greedy episode tells all
            first = max(first, FEW_EPISODES)
            count = max(count, FEW_EPISODES)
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
        if key is None:
            return mean > to_beat
        return mean >= to_beat  # a rate of success often ties, and then the return decides

    def _confirm(self, score: Score, goal: float, env_step: int) -> Score:
        """Check a score at the goal on fresh episodes.

        A run tries many snapshots, so a pass must clear the goal by a standard error. The check
        gives up after the first round of episodes at which that has become unlikely.
        """
        key = self._config.info_key
        count = self._config.n_episode_confirm
        round_size = max(self._envs.count, FEW_EPISODES)
        self._go_to((env_step + 1) * _FRESH_EPISODES, score.sampled)
        fresh = self._play(min(count, round_size))
        while len(fresh) < count and fresh.metric(key).reaches(goal, errors=1):
            fresh = fresh.plus(self._play(min(count - len(fresh), round_size)))
        fresh.require_a_whole_one()
        metric = fresh.metric(key)
        return score._replace(metric=metric, fresh=fresh, confirmed=metric.reaches(goal, errors=-1))

    def _go_to(self, episode: int, sampled: bool) -> None:
        """Make the next episodes those from this number on, played greedily or by sampling."""
        self._envs.skip_ahead(episodes=episode, steps=0)
        self._generator = None
        if sampled:
            seed = derive_seed(self._seed, "evaluation actions", episode)
            self._generator = torch.Generator(self._model.device).manual_seed(seed)

    def _play(self, count: int) -> Episodes:
        source = self._factory.source
        limit = step_limit(self._config.max_episode_steps, source)
        return play(self._envs, source, self._model.actor, count, limit, self._generator)
