"""What an env with goals says about goals that it was never given."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from pipeline.config.schema import Config
from pipeline.envs.factory import EnvFactory
from pipeline.envs.global_random import GlobalRandom
from pipeline.envs.source import EnvSource, attributed_to, layers
from pipeline.errors import EnvError
from pipeline.spaces.layout import Layout
from pipeline.system.seeding import derive_seed

ACHIEVED = "achieved_goal"
DESIRED = "desired_goal"
_TRIAL_ROWS = 37  # no likely size of a goal, so a result's length shows which axis it is along


def has_goals(layout: Layout) -> bool:
    """Say whether the observation has both goals, as arrays of one shape and kind."""
    forms = {field.key: (field.space.shape, field.kind) for field in layout.fields}
    return ACHIEVED in forms and forms[ACHIEVED] == forms.get(DESIRED)


class GoalFunction:
    """An env's `compute_reward` or `compute_terminated`, for a batch of goals.

    It gets no `info`, which a replay does not keep.
    """

    def __init__(self, name: str, method: Callable[..., Any], dtype: np.dtype) -> None:
        self._name = name
        self._method = method
        self._dtype = dtype
        self._takes_batches: bool | None = None

    @property
    def takes_floats(self) -> bool:
        return self._dtype.kind == "f"

    def __call__(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        """Return a float for each row. Raise EnvError if the method fails."""
        if not len(achieved):
            return np.zeros(0)
        achieved = achieved.astype(self._dtype)
        desired = desired.astype(self._dtype)
        with attributed_to("The env", f"{self._name}, called with an empty info"):
            if self._takes_batches is None:
                self._takes_batches = self._try_batch(achieved, desired)
            call = self._at_once if self._takes_batches else self._row_by_row
            values = call(achieved, desired)
        if not np.isfinite(values).all():
            raise EnvError(f"The env's {self._name} returned NaN or infinity.")
        return values

    def _try_batch(self, achieved: np.ndarray, desired: np.ndarray) -> bool:
        """Say whether the method takes batches.

        One that was written for a single goal may raise for many, or mix up their rows. One that
        was written for Stable-Baselines3 may take nothing but batches.
        """
        rows = np.arange(_TRIAL_ROWS) % len(achieved)
        achieved = achieved[rows]
        desired = desired[rows]
        desired[::2] = achieved[::2]
        try:
            at_once = self._at_once(achieved.copy(), desired.copy())
        except Exception:
            return False
        try:
            return np.allclose(at_once, self._row_by_row(achieved, desired))
        except Exception:
            return True

    def _at_once(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        infos = np.full(len(achieved), {})
        return np.asarray(self._method(achieved, desired, infos), float).reshape(len(achieved))

    def _row_by_row(self, achieved: np.ndarray, desired: np.ndarray) -> np.ndarray:
        values = [self._method(*pair, {}) for pair in zip(achieved, desired, strict=True)]
        return np.asarray(values, float).reshape(len(achieved))


class GoalEnv:
    """One more copy of the env, in the learner's process. It is reset once and never stepped."""

    def __init__(self, source: EnvSource, layout: Layout, seed: int) -> None:
        with GlobalRandom(1).only(seed), attributed_to("The env for learner.her", "construction"):
            self._env = source.make() if source.spec.entry_point else source.make_vector(1)
            self._env.reset(seed=seed)
        self._is_open = True
        dtype = next(field.space.dtype for field in layout.fields if field.key == ACHIEVED)
        self.reward = self._function("compute_reward", dtype)
        self.terminated = self._function("compute_terminated", dtype)

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            with contextlib.suppress(Exception):  # the trial of the env has already reported it
                self._env.close()

    def _function(self, name: str, dtype: np.dtype) -> GoalFunction | None:
        for layer in layers(self._env):
            if callable(method := getattr(layer, name, None)):
                return GoalFunction(name, method, dtype)
        return None


@contextlib.contextmanager
def opened_goal_env(config: Config, envs: EnvFactory) -> Iterator[GoalEnv | None]:
    """Yield the env to ask about goals, if this learner may relabel and the env has any."""
    if not config.learner.may_relabel or not has_goals(envs.layout):
        yield None
        return
    seed = derive_seed(envs.seed, "goals")
    with contextlib.closing(GoalEnv(envs.source, envs.layout, seed)) as env:
        # A simulator may allow only one copy at a time. A formula for the reward still works.
        may_be_only_copy = config.collector.env_num == 1 and not config.evaluator.enabled
        if may_be_only_copy or env.reward is None:
            env.close()
        yield env
