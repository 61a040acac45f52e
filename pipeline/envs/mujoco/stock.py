"""What the rewrites of Gymnasium's v5 tasks share.

Each reads its options under the names that Gymnasium's constructor gives them. Sums keep
Gymnasium's order and precision, so that the two agree to the last digits.
"""

from types import SimpleNamespace
from typing import Any

import mujoco
import numpy as np

from pipeline.envs.mujoco.stock_simulations import StockSimulations
from pipeline.envs.mujoco.task import MujocoTask
from pipeline.errors import EnvError


class StockTask(MujocoTask):
    gaussian_reset_velocity = False
    _simulations = StockSimulations

    def __init__(self, env: Any, options: SimpleNamespace) -> None:
        """Takes its model and spaces from the Gymnasium env that it is to equal."""
        self.options, self.model, self.frame_skip = options, env.model, env.frame_skip
        self.observation_space, self.action_space = env.observation_space, env.action_space
        self.terms: dict[str, Any] = {}  # of the last reward, under Gymnasium's names in `info`
        self._option_names = {f"_{name}" for name in vars(options)} & vars(env).keys()
        super().__init__()

    def setup(self, sim: Any) -> None:
        self._state_views = sim.qpos, sim.qvel  # looking them up for every reset would be slow

    def reset_state(self, sim: Any, row: int, rng: np.random.Generator) -> None:
        scale, (qpos, qvel) = self.options.reset_noise_scale, self._state_views
        qpos[row] += rng.uniform(-scale, scale, self.model.nq)
        if self.gaussian_reset_velocity:
            qvel[row] += scale * rng.standard_normal(self.model.nv)
        else:
            qvel[row] += rng.uniform(-scale, scale, self.model.nv)

    def info(self, sim: Any) -> dict[str, Any]:
        return self.terms

    def body_position(self, sim: Any, name: str | int) -> np.ndarray:
        return sim.xpos[:, self.model.body(name).id]

    def has_wrapper_attr(self, name: str) -> bool:
        """Of the Gymnasium env's attributes, the rewrite has those that hold its options."""
        return name == "frame_skip" or name in self._option_names

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(*self._home_of(name))

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        setattr(*self._home_of(name), value)
        return True

    def _home_of(self, name: str) -> tuple[object, str]:
        if not self.has_wrapper_attr(name):
            raise EnvError(
                f"of Gymnasium's attributes, a batched task has frame_skip and "
                f"{', '.join(sorted(self._option_names))}. For '{name}', use "
                "env_manager=subprocess."
            )
        return (self, name) if name == "frame_skip" else (self.options, name.removeprefix("_"))

    def _load_model(self) -> mujoco.MjModel:
        return self.model


def join(*parts: np.ndarray) -> np.ndarray:
    flat = [part if part.ndim == 2 else part.reshape(len(part), -1) for part in parts]
    return np.concatenate(flat, axis=1)


def squares(values: np.ndarray) -> np.ndarray:
    """Their sum, for each simulation."""
    return np.add.reduce(np.square(values), axis=tuple(range(1, values.ndim)))
