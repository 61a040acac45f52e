"""Settings that keep apart runs whose env functions have one name, and make different envs."""

import itertools
from collections import defaultdict
from collections.abc import Sequence

from pipeline.commands.compare.runs import Run
from pipeline.envs.identity import behaviour
from pipeline.envs.identity.attributes import Fact, Facts
from pipeline.envs.identity.description import differing

_PREFIX = "env_function."


def function_settings(runs: Sequence[Run]) -> list[dict[str, Fact]]:
    """For each run, the facts that set its env apart from others that the config cannot."""
    kinds: dict[str, list[Facts]] = defaultdict(list)
    places = [_place(run.env_facts, kinds[_env_config(run)]) for run in runs]
    settings = {config: _telling_apart(envs) for config, envs in kinds.items()}
    return [
        {} if place is None else settings[_env_config(run)][place]
        for run, place in zip(runs, places, strict=True)
    ]


def _env_config(run: Run) -> str:
    keys = "env.id", "env.data", "env.kwargs."
    return repr(sorted(item for item in run.settings.items() if item[0].startswith(keys)))


def _place(facts: Facts, envs: list[Facts]) -> int | None:
    """Which of the envs so far this one is. A new one is added."""
    if not facts:
        return None
    for place, known in enumerate(envs):
        if not differing(known, facts):
            envs[place] = facts | known
            return place
    envs.append(facts)
    return len(envs) - 1


def _telling_apart(envs: list[Facts]) -> list[dict[str, Fact]]:
    """The first difference of each pair will do, and it is the plainest."""
    names = {differing(*pair)[0] for pair in itertools.combinations(envs, 2)}
    plain = sorted(name for name in names if not name.startswith(behaviour.PREFIX))
    settings = [{_PREFIX + name: facts.get(name) for name in plain} for facts in envs]
    if len(plain) < len(names):
        for number, own in enumerate(settings, start=1):
            own[f"{_PREFIX}behaviour"] = number
    return settings
