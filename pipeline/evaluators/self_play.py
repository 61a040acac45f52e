"""The evaluator of a game in which teams compete."""

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError
from pipeline.evaluators.episodes import Episodes, step_limit
from pipeline.evaluators.evaluator import Evaluator, Score
from pipeline.evaluators.matches import play_matches
from pipeline.evaluators.snapshot import Snapshot
from pipeline.models.build import build_networks
from pipeline.models.game import GameModel
from pipeline.models.lineup import Players, random_players


class SelfPlayEvaluator(Evaluator):
    """A snapshot's return is that against random play, which compares across runs.

    That soon stops telling snapshots apart, so `best.pt` goes by a rating. The snapshot and the
    best one so far both play random play and the snapshot's pool. The difference between their
    mean returns is added to the best one's rating.
    """

    _model: GameModel

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        if config.evaluator.info_key is not None:
            raise ConfigError(
                "evaluator.metric: a value of `info` is a mean over all agents, so it cannot "
                "score teams that compete. Use evaluator.metric=return."
            )
        super().__init__(config, envs)
        holder = build_networks(config, envs.layout, config.evaluator.device, "evaluator.device")
        assert isinstance(holder, GameModel)
        self._holder = holder  # of the best rating so far
        self._random = random_players(holder.layout)

    def score(self, snapshot: Snapshot) -> Score:
        score = super().score(snapshot)
        self._envs_failed = True  # until we reach the end
        against_random, against_past = self._against_both(self._model, score.sampled)
        rating = (against_random + against_past) / 2
        if (best := snapshot.best) is not None:
            self._holder.load_state_dict(best["weights"])
            theirs = sum(self._against_both(self._holder, best["result"]["sampled"])) / 2
            rating += best["result"]["rating"] - theirs
        self._envs_failed = False
        return score._replace(against_past=against_past, rating=rating)

    def _against_both(self, model: GameModel, sampled: bool) -> tuple[float, float]:
        """Return the model's mean returns against random play and against the snapshot's pool."""
        assert self._model.pool is not None
        pool = self._model.pool.snapshots
        matches = len(pool) * len(model.layout.teams)
        each = -(-self._config.n_episode // matches)
        self._go_to(0, sampled)
        against_random = self._matches(model, [self._random], self._config.n_episode)
        against_past = self._matches(model, list(pool), each * matches)
        return against_random.mean_return, against_past.mean_return

    def _play(self, count: int) -> Episodes:
        return self._matches(self._model, [self._random], count)

    def _matches(self, model: GameModel, rivals: list[Players], count: int) -> Episodes:
        source = self._factory.source
        limit = step_limit(self._config.max_episode_steps, source)
        return play_matches(self._envs, source, model.actors, rivals, count, limit, self._generator)
