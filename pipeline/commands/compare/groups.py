"""Runs that differ only in their seed, and short names that tell such groups apart."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from pipeline.commands.compare.env_functions import function_settings
from pipeline.commands.compare.runs import Run
from pipeline.commands.statistics import Estimate, iqm_estimate
from pipeline.evaluators.metric import counted_against

ABSENT = "-"
_NOT_SETTINGS = ("seed", "resume")
_KEYS_IN_A_LABEL = 3
_LONG_NUMBER = re.compile(r"(?<==)-?\d+\.\d{8,}(e-?\d+)?(?= |$)")
# Okabe and Ito's colours, which colour-blind readers can tell apart. Further groups are grey.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
GREY = "#b5b5b5"


@dataclass
class Group:
    settings: dict[str, str]
    runs: list[Run]
    label: str = ""
    colour: str = GREY

    @property
    def finished(self) -> list[Run]:
        return [run for run in self.runs if run.status == "finished"]

    @cached_property
    def score(self) -> Estimate | None:
        return self.final("return")

    def final(self, name: str) -> Estimate | None:
        """A run with no final value counts against the return and `evaluator.metric`."""
        values = [value for run in self.finished if (value := run.final(name)) is not None]
        if not values:
            return None
        value, interval = iqm_estimate(values)
        share = len(values) / len(self.finished) if name in ("return", self.metric) else 1
        if interval is not None:
            interval = counted_against(interval[0], share), counted_against(interval[1], share)
        return Estimate(counted_against(value, share), interval)

    @property
    def metric(self) -> str:
        return self.runs[0].metric


def info_keys(groups: Sequence[Group]) -> list[str]:
    series = {name for group in groups for run in group.runs for name in run.series}
    return sorted(
        {
            name.partition("_info/")[2]
            for name in series
            if name.startswith(("eval_info/", "train_info/"))
        }
    )


def _rank(groups: list[Group]) -> None:
    """By `evaluator.metric` if they share one, and then by return."""
    metrics = {group.metric for group in groups}
    names = [*metrics, "return"] if len(metrics) == 1 else ["return"]

    def order(group: Group) -> list[float]:
        scores = [group.score if name == "return" else group.final(name) for name in names]
        return [-score.value if score else math.inf for score in scores]

    groups.sort(key=order)


def group_runs(runs: Sequence[Run]) -> dict[str, list[Group]]:
    """By env, as returns do not compare between envs. The best group comes first."""
    alike: dict[frozenset[tuple[str, str]], Group] = {}
    runs = [run for run in runs if run.settings]
    for run, of_function in zip(runs, function_settings(runs), strict=True):
        values = run.settings | of_function
        settings = {k: _text(v) for k, v in values.items() if k not in _NOT_SETTINGS}
        # A null counts as absent, as in `env.kwargs`, where it asks for the default.
        key = frozenset(item for item in settings.items() if item[1] != "null")
        alike.setdefault(key, Group(settings, [])).runs.append(run)
    by_env: dict[str, list[Group]] = defaultdict(list)
    for group in alike.values():
        by_env[group.settings["env.id"]].append(group)
    for groups in by_env.values():
        _rank(groups)
        for group, label in zip(groups, _labels(groups), strict=True):
            group.label = label
        for group, colour in zip(groups, _COLOURS, strict=False):
            group.colour = colour
    return dict(sorted(by_env.items()))


def differing_keys(groups: Sequence[Group]) -> list[str]:
    keys = sorted({key for group in groups for key in group.settings})
    return [key for key in keys if _count_distinct(groups, [key]) > 1]


def _labels(groups: Sequence[Group]) -> list[str]:
    keys = _distinguishing_keys(groups)
    exact = [
        " ".join(f"{key}={group.settings[key]}" for key in keys if key in group.settings)
        or group.settings["policy.type"]
        for group in groups
    ]
    # A search draws numbers of 17 digits.
    short = [_LONG_NUMBER.sub(lambda match: f"{float(match[0]):.4g}", label) for label in exact]
    return short if len(set(short)) == len(groups) else exact


def _distinguishing_keys(groups: Sequence[Group]) -> list[str]:
    """All the keys that differ if they are few, or else just enough of them."""
    keys = differing_keys(groups)
    if len(keys) <= _KEYS_IN_A_LABEL:
        return keys
    chosen: list[str] = []
    for key in sorted(keys, key=lambda key: (key != "policy.type", not key.endswith(".type"))):
        if key.endswith(".type") and _count_distinct(groups, [*chosen, key]) > _count_distinct(
            groups, chosen
        ):
            chosen.append(key)  # the choice of a group explains many other differences
    while _count_distinct(groups, chosen) < len(groups):
        chosen.append(max(keys, key=lambda key: _count_distinct(groups, [*chosen, key])))
    return chosen


def _count_distinct(groups: Sequence[Group], keys: Sequence[str]) -> int:
    return len({tuple(group.settings.get(key) for key in keys) for group in groups})


def _text(value: Any) -> str:
    if isinstance(value, str):
        return value
    return json.dumps(value, separators=(",", ":"), default=str, ensure_ascii=False)
