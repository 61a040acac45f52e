"""Atari games from ale-py, with the usual preprocessing whether there is one env or many."""

import importlib.util
from dataclasses import replace
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from pipeline.errors import missing_extra
from pipeline.system.machine import available_cores


def register_games() -> None:
    """Gymnasium knows the games only once ale-py has been imported."""
    if not importlib.util.find_spec("ale_py"):
        raise missing_extra("An Atari game", "atari")
    ale = importlib.import_module("ale_py")
    ale.ALEInterface.setLoggerMode(ale.LoggerMode.Error)


def with_preprocessing(spec: EnvSpec) -> EnvSpec:
    """ale-py's single env gives raw screens, which an agent from its vector env cannot read."""
    if spec.vector_entry_point is None:
        return spec
    creators: dict[str, Any] = {"entry_point": OneGame, "vector_entry_point": many_games}
    return replace(spec, **creators)


def many_games(num_envs: int, **options: Any) -> VectorEnv:
    register_games()  # in a worker, this is the first import
    from ale_py.vector_env import AtariVectorEnv

    class Games(AtariVectorEnv):
        metadata: dict[str, Any] = {}  # noqa: RUF012 - or it writes into that of every vector env
        stacked_frames = True

    if steps := options.pop("max_episode_steps", None):
        options["max_num_frames_per_episode"] = steps * options.get("frameskip", 4)
    options.setdefault("num_threads", min(num_envs, available_cores()))
    return Games(num_envs=num_envs, **options)


class OneGame(gym.Env):
    """A vector env of one. It renders what the agent sees."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012
    stacked_frames = True

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode, self._games = render_mode, many_games(1, **options)
        self.observation_space = self._games.single_observation_space
        self.action_space = self._games.single_action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._frames = self._games.reset(seed=seed)[0][0]
        return self._frames, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        frames, reward, terminated, truncated, _ = self._games.step(np.array([action]))
        self._frames = frames[0]
        return self._frames, float(reward[0]), bool(terminated[0]), bool(truncated[0]), {}

    def render(self) -> Any:
        frame = self._frames[-1]
        return frame if frame.ndim == 3 else np.stack([frame] * 3, axis=-1)
