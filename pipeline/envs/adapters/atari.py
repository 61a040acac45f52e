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

LIFE_LOST = "lives_lost"
_FIRE = 1  # its place among a game's actions, if it is one of them
_CONTINUOUS_FIRE = 0.0, 0.0, 1.0  # radius, angle and button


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


def many_games(
    num_envs: int, episodic_life: bool = False, reward_clipping: bool = True, **options: Any
) -> VectorEnv:
    """Whole games in raw points. The two switches change only what the learner is told.

    ale-py's own would clip the scores too, and restart the game when a life is lost. It presses
    FIRE only as a game begins. Here FIRE also replaces the action that follows a lost life, so
    that no step is hidden, and no point is lost.
    """
    register_games()  # in a worker, this is the first import
    from ale_py import Action
    from ale_py.vector_env import AtariVectorEnv

    class Games(AtariVectorEnv):
        metadata: dict[str, Any] = {}  # noqa: RUF012 - or it writes into that of every vector env
        stacked_frames, clips_rewards = True, reward_clipping
        terminal_counter = LIFE_LOST if episodic_life else None
        counter_names = (LIFE_LOST,) if episodic_life else ()

        def __init__(self, **options: Any) -> None:
            super().__init__(**options)
            has_fire = self.ale.get_action_set()[_FIRE] == Action.FIRE
            self._serves = has_fire and options.get("use_fire_reset", True)
            self._lives = np.zeros(self.num_envs, int)
            self._must_serve = np.zeros(self.num_envs, bool)

        def reset(self, **keywords: Any) -> Any:
            frames, info = super().reset(**keywords)
            self._lives = info["lives"].copy()
            rows = (keywords.get("options") or {}).get("reset_mask", slice(None))
            self._must_serve[rows] = False
            return frames, info

        def step(self, actions: Any) -> Any:
            if self._serves and self._must_serve.any():
                actions = actions.copy()
                actions[self._must_serve] = _CONTINUOUS_FIRE if self.continuous else _FIRE
            frames, reward, terminated, truncated, info = super().step(actions)
            ended = terminated | truncated
            # Some games show no lives for a few frames before they end.
            lost = (info["lives"] < self._lives) & (info["lives"] > 0)
            self._lives = np.where(ended, 0, info["lives"])  # the next game may begin with fewer
            self._must_serve = lost & ~ended
            counters = {"counters": {LIFE_LOST: lost}} if episodic_life else {}
            return frames, reward, terminated, truncated, info | counters

    if steps := options.pop("max_episode_steps", None):
        options["max_num_frames_per_episode"] = steps * options.get("frameskip", 4)
    options.setdefault("num_threads", min(num_envs, available_cores()))
    return Games(num_envs=num_envs, episodic_life=False, reward_clipping=False, **options)


class OneGame(gym.Env):
    """A vector env of one. It renders what the agent sees."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15}  # noqa: RUF012
    stacked_frames = True

    def __init__(self, render_mode: str | None = None, **options: Any) -> None:
        self.render_mode, self._games = render_mode, many_games(1, **options)
        self.observation_space = self._games.single_observation_space
        self.action_space = self._games.single_action_space
        for name in ("clips_rewards", "terminal_counter", "counter_names"):
            setattr(self, name, getattr(self._games, name))

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._frames = self._games.reset(seed=seed)[0][0]
        return self._frames, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        frames, reward, terminated, truncated, info = self._games.step(np.array([action]))
        self._frames = frames[0]
        own: dict[str, Any] = {"lives": int(info["lives"][0])}
        if "counters" in info:
            own["counters"] = {LIFE_LOST: info["counters"][LIFE_LOST][0]}
        return self._frames, float(reward[0]), bool(terminated[0]), bool(truncated[0]), own

    def render(self) -> Any:
        frame = self._frames[-1]
        return frame if frame.ndim == 3 else np.stack([frame] * 3, axis=-1)
