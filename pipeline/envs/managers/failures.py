"""Stopping a run whose simulation blows up so often that the rest would teach the wrong task."""

import numpy as np

from pipeline.errors import EnvError
from pipeline.system.messages import logger

_COMMON_SHARE = 0.2  # of the episodes
_FEWEST_TO_STOP = 10
_WINDOW_EPISODES = 200
_STEPS_FOR_AN_EPISODE = 1000  # so that a window also closes where only failures end episodes
_ADVICE = (
    "In MuJoCo, use a smaller timestep, integrator='implicitfast', softer actuators and contacts, "
    "or more armature and damping."
)


class FailureCount:
    """Counts over a window of episodes, so that a good start cannot hide late failures."""

    def __init__(self, env_count: int) -> None:
        self._env_count = env_count
        self._window = max(_WINDOW_EPISODES, 4 * env_count)
        self._open_window()
        self._announced = False

    def add(self, ended: np.ndarray, failed: np.ndarray | None) -> None:
        """Take in one step of all envs. Raises EnvError once failures are common."""
        self._steps += self._env_count
        self._endings += int(np.count_nonzero(ended))
        if failed is not None and (count := int(np.count_nonzero(failed))):
            self._failures += count
            self._endings += count
            self._judge()
        if max(self._endings, self._steps // _STEPS_FOR_AN_EPISODE) >= self._window:
            self._open_window()

    def state_dict(self) -> dict[str, int]:
        return {"failures": self._failures, "endings": self._endings, "steps": self._steps}

    def load_state_dict(self, state: dict[str, int]) -> None:
        self._failures = state["failures"]
        self._endings = state["endings"]
        self._steps = state["steps"]

    def _open_window(self) -> None:
        self._failures = 0
        self._endings = 0
        self._steps = 0

    def _judge(self) -> None:
        # Those under way count too: among many envs, the first episodes to end are the failures.
        episodes = self._endings + self._env_count
        if self._failures >= max(_FEWEST_TO_STOP, _COMMON_SHARE * episodes):
            raise EnvError(
                f"The simulation is unstable: it blew up in {self._failures} of the last "
                f"{episodes} training episodes, which is too many to leave out. {_ADVICE}"
            )
        if not self._announced:
            self._announced = True
            logger.warning(
                "A simulation blew up. Such a step ends its episode and is not learnt from; "
                "env/simulation_failures counts them."
            )
