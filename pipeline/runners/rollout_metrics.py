"""The episodes of one rollout as a row of metrics, over every rank."""

import torch

from pipeline.artifacts.writers.jsonl import COUNTER_PREFIX
from pipeline.config.schema import SUCCESS_KEY, CoreConfig
from pipeline.envs.findings import EnvFacts
from pipeline.evaluators.metric import counted_against
from pipeline.rl.data import GameRollout, Rollout
from pipeline.system.process_group import ProcessGroup


def rollout_metrics(
    rollout: Rollout | GameRollout, config: CoreConfig, facts: EnvFacts, group: ProcessGroup
) -> tuple[int, dict[str, float]]:
    """Return the number of env steps, and the metrics of the episodes that ended."""
    info_names = facts.info_names(config.env_with_metric)
    totals = _summed_over_ranks(_totals(rollout, info_names), group)
    episodes = int(totals["episodes"])
    row: dict[str, float] = {}
    if episodes:
        row["train_return"] = totals["return"] / episodes
        row["train_length"] = totals["length"] / episodes
    for name in rollout.counters:
        if count := totals[f"counter/{name}"]:
            row[COUNTER_PREFIX + name] = count
    for name in info_names:
        given = int(totals[f"episodes_with/{name}"])
        if not given:
            continue
        if name == SUCCESS_KEY:  # an episode that is silent has failed
            given = episodes
        mean = totals[f"info/{name}"] / given
        if name == config.evaluator.info_key:
            mean = counted_against(mean, given / episodes)
        row[f"train_info/{name}"] = mean
        if given < episodes:
            row[f"train_episodes_with/{name}"] = given
    row["train_episodes"] = episodes
    return int(totals["steps"]), row


def _totals(rollout: Rollout | GameRollout, info_names: tuple[str, ...]) -> dict[str, float]:
    """This rank's sums. Every rank has the same keys, in the same order."""
    totals = {
        "steps": int(rollout.valid.sum()),
        "episodes": len(rollout.episode_returns),
        "return": sum(rollout.episode_returns),
        "length": sum(rollout.episode_lengths),
    }
    totals |= {f"counter/{name}": count for name, count in rollout.counters.items()}
    info = rollout.info_totals
    # A rollout from a checkpoint may be from before the reward got other terms.
    if info is None or info.shape[1] != len(info_names):
        info = torch.zeros(2, len(info_names))
    sums, counts = info.tolist()
    for name, total, count in zip(info_names, sums, counts, strict=True):
        totals[f"info/{name}"] = total
        totals[f"episodes_with/{name}"] = count
    return totals


def _summed_over_ranks(totals: dict[str, float], group: ProcessGroup) -> dict[str, float]:
    sums = group.sum(torch.tensor(list(totals.values()), dtype=torch.float64))
    return dict(zip(totals, sums.tolist(), strict=True))
