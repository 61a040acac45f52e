"""`evaluator.agent`: whether the greedy agent is scored, or the one that samples its actions."""

from collections.abc import Mapping
from typing import NamedTuple

from pipeline.config.schema import Config
from pipeline.errors import ConfigError
from pipeline.evaluators.episodes import Episodes
from pipeline.evaluators.metric import Metric, order

_RECENT_EPISODES = 30


class Evidence(NamedTuple):
    """What is known of the sampling agent without playing it. Training episodes are its own."""

    train_return: float | None = None
    train_metric: float | None = None
    is_in_doubt: bool = False  # whatever the greedy agent scores

    def doubts(self, greedy: Episodes, key: str | None) -> bool:
        """Whether sampled episodes are worth their time."""
        if self.is_in_doubt:
            return True
        is_low_return = greedy.metric(None).is_clearly_below(_of_training(self.train_return))
        is_low_metric = greedy.metric(key).is_clearly_below(_of_training(self.train_metric))
        return is_low_return or is_low_metric


def _of_training(mean: float | None) -> Metric:
    """Training logs no spread, so its mean is taken as exact."""
    return Metric(mean=mean, spread=0, episodes=_RECENT_EPISODES, share=1)


class RecentTraining:
    """The last updates that together ended `_RECENT_EPISODES` episodes."""

    def __init__(self, key: str | None) -> None:
        self._metric_name = f"train_info/{key}"
        self.rows: list[dict[str, float]] = []

    def add(self, row: Mapping[str, float]) -> None:
        if "train_return" in row:
            names = "train_episodes", "train_return", self._metric_name
            self.rows.append({name: row[name] for name in names if name in row})
            while sum(later["train_episodes"] for later in self.rows[1:]) >= _RECENT_EPISODES:
                del self.rows[0]

    def evidence(self, is_in_doubt: bool) -> Evidence:
        return Evidence(self._mean("train_return"), self._mean(self._metric_name), is_in_doubt)

    def _mean(self, name: str) -> float | None:
        rows = [row for row in self.rows if name in row]
        if not rows:
            return None
        episodes = sum(row["train_episodes"] for row in rows)
        return sum(row[name] * row["train_episodes"] for row in rows) / episodes


def sampling_wins(greedy: Episodes, sampled: Episodes, key: str | None) -> bool:
    """Whether sampling is clearly better: by the metric, or by the return at no cost to it."""
    if sampled.failed == len(sampled):
        return False
    of_greedy = greedy.metric(key)
    of_sampled = sampled.metric(key)
    if order(of_sampled.mean, of_sampled.share) < order(of_greedy.mean, of_greedy.share):
        return False
    return any(greedy.metric(name).is_clearly_below(sampled.metric(name)) for name in (key, None))


def can_sample(config: Config) -> bool:
    return config.policy_class.model_class.has_probabilities


def require_sampling(config: Config, key: str) -> None:
    """Refuse an agent that cannot sample. `key` is the setting that asks it to."""
    if not can_sample(config):
        raise ConfigError(
            f"A {config.policy.type} agent has values and no probabilities, so it cannot be "
            f"sampled. Use {key}=greedy."
        )
