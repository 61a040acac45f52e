"""The episodes of one rollout as a row of metrics, over every rank."""

from collections.abc import Sequence

import torch

from pipeline.artifacts.writers.jsonl import COUNTER_PREFIX
from pipeline.config.schema import SUCCESS_KEY
from pipeline.evaluators.metric import counted_against
from pipeline.rl.data import Rollout
from pipeline.system.process_group import ProcessGroup


def rollout_metrics(
    rollout: Rollout, info_names: Sequence[str], group: ProcessGroup, metric_key: str | None = None
) -> tuple[int, dict[str, float]]:
    """The number of steps, and the row."""
    returns, lengths = rollout.episode_returns, rollout.episode_lengths
    own = [int(rollout.valid.sum()), len(returns), sum(returns), sum(lengths)]
    info = torch.zeros(2, len(info_names)) if rollout.info_totals is None else rollout.info_totals
    values = [*own, *rollout.counters.values(), *info.flatten().tolist()]
    sums = iter(group.sum(torch.tensor(values, dtype=torch.float64)).tolist())
    steps, episodes, total_return, total_length = (next(sums) for _ in own)
    counters = {COUNTER_PREFIX + name: next(sums) for name in rollout.counters}
    totals = {name: next(sums) for name in info_names}
    row = {}
    if episodes:
        row = {"train_return": total_return / episodes, "train_length": total_length / episodes}
    row |= {name: count for name, count in counters.items() if count}
    for name, count in zip(totals, sums, strict=True):
        if not count:
            continue
        given = episodes if name == SUCCESS_KEY else count  # an episode that is silent has failed
        mean = totals[name] / given
        if name == metric_key:
            mean = counted_against(mean, given / episodes)
        row[f"train_info/{name}"] = mean
        if given < episodes:
            row[f"train_episodes_with/{name}"] = int(given)
    return int(steps), row | {"train_episodes": int(episodes)}
