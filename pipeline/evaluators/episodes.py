"""Playing whole episodes, and what they come to."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch

from pipeline.config.schema import SUCCESS_KEY
from pipeline.envs.managers.manager import EnvManager, Step
from pipeline.envs.source import EnvSource
from pipeline.errors import EnvError
from pipeline.evaluators.metric import Metric
from pipeline.spaces.observations import Arrays

_STEPS_WITHOUT_A_LIMIT = 27_000  # half an hour of an Atari game


class Player(Protocol):
    """What playing needs of an `Actor`. A random baseline offers it too."""

    def inputs(self, raw: Arrays, /) -> Any: ...

    def initial_hidden(self, count: int, /) -> Any: ...

    def act(self, inputs: Any, hidden: Any, /) -> tuple[Any, Any]:
        """Return a distribution of actions, and the next hidden state."""


class Episode(NamedTuple):
    total: float  # of its rewards
    length: int
    info: dict[str, float]  # for the keys that it gave; they may be infinite
    cut: bool = False  # by the step limit, before the env had ended it
    failed: bool = False  # its simulation blew up, or it took its worker down


@dataclass(frozen=True)
class Episodes:
    played: list[Episode]
    summed_keys: tuple[str, ...] = ()
    time_limit: float = math.inf  # the most steps that one could have taken, if the env has one

    def __len__(self) -> int:
        return len(self.played)

    def plus(self, more: "Episodes") -> "Episodes":
        return replace(self, played=self.played + more.played)

    @property
    def lengths(self) -> list[int]:
        return [episode.length for episode in self.played]

    @property
    def cut(self) -> int:
        return sum(episode.cut for episode in self.played)

    @property
    def failed(self) -> int:
        return sum(episode.failed for episode in self.played)

    @property
    def returns(self) -> list[float]:
        """Each episode's return. That of a failed one is never above that of a whole one.

        Failing must be no escape from negative rewards, so a failed episode also pays for the
        steps that it missed, at the worst rate of any episode.
        """
        self.require_a_whole_one()
        whole = [episode for episode in self.played if not episode.failed]
        lowest = min(episode.total for episode in whole)
        rate = min(0, *(episode.total / max(episode.length, 1) for episode in self.played))
        horizon = self.time_limit if math.isfinite(self.time_limit) else max(self.lengths)
        return [
            min(episode.total + rate * max(horizon - episode.length, 0), lowest)
            if episode.failed
            else episode.total
            for episode in self.played
        ]

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

    @property
    def info_keys(self) -> list[str]:
        """The keys of `info` that any episode gave."""
        return list({key: None for episode in self.played for key in episode.info})

    def require_a_whole_one(self) -> None:
        if self.failed == len(self):
            raise EnvError(
                "Every evaluation episode failed, so there is no score: the simulation blew up, "
                "or the env took its worker down."
            )

    def metric(self, key: str | None) -> Metric:
        """Sum up a key of `info`, or with None the return."""
        return Metric.of(self.returns if key is None else self._values(key))

    def mean_info(self, metric_key: str | None) -> dict[str, float]:
        """The mean of each key of `info`.

        Only the metric is known to be better when higher, so only it loses by missing values.
        """
        means = {}
        for key in self.info_keys:
            values = self._values(key)
            if (mean := Metric.of(values).mean) is not None:
                given = values[np.isfinite(values)]
                means[key] = mean if key == metric_key else float(given.mean())
        return means

    def episodes_with(self) -> dict[str, int]:
        """How many episodes gave a number, for each key for which some did not."""
        counts = {key: int(np.isfinite(self._values(key)).sum()) for key in self.info_keys}
        return {key: count for key, count in counts.items() if count < len(self)}

    def _values(self, key: str) -> np.ndarray:
        # Envs often report a summed key only when there is something to report.
        absent = 0.0 if key in self.summed_keys else math.nan
        values = np.array(
            [math.nan if each.failed else each.info.get(key, absent) for each in self.played]
        )
        return np.where(np.isfinite(values), values, 0) if key == SUCCESS_KEY else values


def step_limit(setting: int | None, source: EnvSource) -> int:
    """Where an episode is cut, given `evaluator.max_episode_steps`."""
    return setting or max(source.spec.max_episode_steps or 0, _STEPS_WITHOUT_A_LIMIT)


@torch.no_grad()
def play(
    envs: EnvManager,
    source: EnvSource,
    actor: Player,
    n_episode: int,
    max_steps: int,
    generator: torch.Generator | None = None,
    reward_of: Callable[[Step], np.ndarray] = lambda step: step.reward,
) -> Episodes:
    """Play the envs' next episodes: greedily, or by sampling if there is a generator.

    Each round gives every env one episode. Taking the first to finish would favour short ones.
    """
    played: list[Episode] = []
    while left := n_episode - len(played):
        count = min(left, envs.count)
        numbers = envs.episodes.copy()
        steps = envs.steps.copy()
        noise = None if generator is None else generator.get_state()
        episodes, restarted = _play_round(envs, actor, count, max_steps, generator, reward_of)
        if restarted:  # the same episodes once more: new ones would replace those that go wrong
            envs.episodes[:] = numbers
            envs.steps[:] = steps
            if generator is not None and noise is not None:
                generator.set_state(noise)
            episodes, _ = _play_round(envs, actor, count, max_steps, generator, reward_of)
        played += episodes
    time_limit = min(envs.time_limit, max_steps) if math.isfinite(envs.time_limit) else math.inf
    return Episodes(played, source.config.info_sum_keys, time_limit)


def _play_round(
    envs: EnvManager,
    actor: Player,
    count: int,
    max_steps: int,
    generator: torch.Generator | None,
    reward_of: Callable[[Step], np.ndarray],
) -> tuple[list[Episode], bool]:
    """Play an episode in each of the first `count` envs. Also say if a worker was restarted."""
    names = envs.episode_info.names
    active = np.arange(envs.count) < count
    total = np.zeros(envs.count)
    length = np.zeros(envs.count, int)
    info = np.full((envs.count, len(names)), np.nan)
    cut = np.zeros(envs.count, bool)
    failed = np.zeros(envs.count, bool)
    restarted = False
    obs = envs.reset()
    hidden = actor.initial_hidden(envs.count)
    while active.any():
        distribution, hidden = actor.act(actor.inputs(obs), hidden)
        action = distribution.mode() if generator is None else distribution.sample(generator)
        step = envs.step(action.cpu().numpy(), active)
        obs = step.obs
        if (lost := active & ~step.valid).any():
            restarted |= step.failed is None or bool((lost & ~step.failed).any())
            failed |= lost
            active = active & step.valid
        total += np.where(active, reward_of(step), 0)
        length[active] += 1
        if step.info is not None:
            info[active] = step.info[active]
        active = active & ~step.ended
        cut |= active & (length >= max_steps)
        active = active & ~cut
    episodes = [
        Episode(
            total=float(total[row]),
            length=int(length[row]),
            info={
                name: value
                for name, value in zip(names, info[row].tolist(), strict=True)
                if not math.isnan(value)
            },
            cut=bool(cut[row]),
            failed=bool(failed[row]),
        )
        for row in range(count)
    ]
    return episodes, restarted
