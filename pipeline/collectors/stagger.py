"""`collector.stagger_episodes`: spreading the envs over the course of an episode.

Episodes of a fixed length that begin together also end together. Each rollout would then show
one part of the episode, and the networks would fit that part and forget the others.
"""

import numpy as np

from pipeline.config.schema import SampleCollectorConfig
from pipeline.envs.managers.manager import EnvManager, Step
from pipeline.system.flags import any_set


class Stagger:
    """Env i of N has one episode cut, at (i + 1) / N of its length.

    That is the first if it runs long enough. Otherwise the time limit was no guide, or there is
    none, and the first episode's length places the cut in the second.
    """

    def __init__(
        self, envs: EnvManager, config: SampleCollectorConfig, state: np.ndarray | None = None
    ) -> None:
        self._envs = envs
        self._rollout_length = config.rollout_length
        self._share = (np.array(envs.ids.indices) + 1) / config.env_num
        self._lengths = envs.episode_steps + 1  # once the next step is made
        self._cut_at = self._cuts_for(np.full(envs.count, envs.time_limit))
        self._episodes_left = np.full(envs.count, 2.0)
        if state is not None:
            self._cut_at, self._episodes_left = state

    def due(self) -> np.ndarray:
        """The envs whose episodes are to be cut after the next step."""
        return (self._lengths == self._cut_at) & (self._episodes_left > 0)

    def finishes_with(self, step: Step) -> bool:
        """Call this after each step."""
        lengths = self._lengths
        self._lengths = self._envs.episode_steps + 1
        ended = step.ended
        if not any_set(ended):
            return False
        self._episodes_left = np.where(ended, self._episodes_left - 1, self._episodes_left)
        if step.cut is not None:
            self._episodes_left[step.cut] = 0
        self._cut_at = np.where(ended, self._cuts_for(lengths), self._cut_at)
        return bool((self._episodes_left <= 0).all())

    def state(self) -> np.ndarray:
        return np.stack([self._cut_at, self._episodes_left])

    def _cuts_for(self, lengths: np.ndarray) -> np.ndarray:
        """A rollout that holds a whole episode has all of its parts already."""
        cuts = np.ceil(self._share * lengths)
        return np.where((lengths > self._rollout_length) & (cuts < lengths), cuts, np.inf)
