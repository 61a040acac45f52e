"""What a score adds to the metrics, and what the user is told of it."""

from collections.abc import Mapping

import numpy as np

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.errors import ConfigError
from pipeline.evaluators.episodes import Episodes, step_limit
from pipeline.evaluators.evaluator import Score
from pipeline.evaluators.spelling import require_plausible_key
from pipeline.system.messages import format_return, logger


def score_row(score: Score, metric_key: str | None) -> dict[str, float]:
    episodes = score.episodes
    row = _figures("eval", episodes, metric_key)
    row["eval_return_std"] = float(np.std(episodes.returns))
    row["eval_length"] = float(np.mean(episodes.lengths))
    if score.sampled:
        row["eval_sampled"] = 1
    if score.greedy is not None:
        row["greedy_return"] = score.greedy.mean_return
    if score.against_past is not None and score.rating is not None:
        row["eval_return_against_past"] = score.against_past
        row["eval_rating"] = score.rating
    if score.fresh is not None:
        row |= _figures("fresh", score.fresh, metric_key)
    return row


def _figures(prefix: str, episodes: Episodes, metric_key: str | None) -> dict[str, float]:
    figures = {"return": episodes.mean_return, "episodes": len(episodes)}
    figures |= {f"info/{key}": mean for key, mean in episodes.mean_info(metric_key).items()}
    figures |= {f"episodes_with/{key}": count for key, count in episodes.episodes_with().items()}
    if metric_key is not None and episodes.metric(metric_key).mean is None:
        figures[f"episodes_with/{metric_key}"] = 0
    if episodes.failed:
        figures["episodes_failed"] = episodes.failed
    if episodes.cut:
        figures["episodes_cut"] = episodes.cut
    return {f"{prefix}_{name}": value for name, value in figures.items()}


class Notices:
    """Tells the user what is odd about the scores, each thing once."""

    def __init__(self, config: Config, envs: EnvFactory) -> None:
        self._envs = envs
        self._metric_key = config.evaluator.info_key
        self._logged_keys = (*config.env.info_keys, *config.env.info_sum_keys)
        self._step_limit = step_limit(config.evaluator.max_episode_steps, envs.source)
        self.reported: set[str] = set()  # the keys of `info` that any episode has had
        self._told: set[str] = set()

    def observe(self, row: Mapping[str, float]) -> None:
        """Take in an update's row of metrics."""
        prefix = "train_info/"
        self.reported |= {name.removeprefix(prefix) for name in row if name.startswith(prefix)}

    def tell_of(self, score: Score, env_step: int) -> None:
        episodes = score.episodes
        self.reported.update(episodes.info_keys)
        if self._is_new("keys"):
            self._tell_of_absent_keys()
        if episodes.cut and self._is_new("cut"):
            logger.warning(
                f"Evaluation episodes were cut at evaluator.max_episode_steps "
                f"({self._step_limit:,}), so a score is that of so many steps at most."
            )
        if episodes.failed and self._is_new("failed"):
            logger.warning(
                f"{episodes.failed} of {len(episodes)} evaluation episodes failed, and count "
                "against the score: the simulation blew up, or the env took its worker down."
            )
        if score.greedy is not None and self._is_new("sampled"):
            logger.info(
                f"At step {env_step:,} the agent does much better with sampled actions (return "
                f"{format_return(episodes.mean_return)}) than with greedy ones "
                f"({format_return(score.greedy.mean_return)}). While that holds, the sampling "
                "agent is scored. evaluator.agent=greedy would prevent it."
            )

    def require_metric(self) -> None:
        """At the end of a run, refuse a metric that no episode ever gave."""
        if self._metric_key not in self.reported:
            raise ConfigError(
                f"evaluator.metric: no episode of the whole run had '{self._metric_key}' in its "
                "info, so best.pt was chosen by the return. Is it spelt right?"
            )

    def _tell_of_absent_keys(self) -> None:
        key = self._metric_key
        if key is not None and key not in self.reported:
            require_plausible_key(key, self._envs)
        wanted = set(self._logged_keys)
        if key is not None:
            wanted.add(key)
        for name in sorted(wanted - self.reported):
            logger.warning(f"No evaluation episode had '{name}' in its info. Is it spelt right?")

    def _is_new(self, topic: str) -> bool:
        is_new = topic not in self._told
        self._told.add(topic)
        return is_new
