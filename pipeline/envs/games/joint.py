"""A game as one Gymnasium env, so that seeding, workers, replay and videos need nothing new."""

from typing import Any

import gymnasium as gym
import numpy as np

from pipeline.envs.episode_info import as_number, info_number
from pipeline.envs.games.game import Game, Name, Outcome
from pipeline.errors import EnvError
from pipeline.spaces.game import STATE_KEY, GameLayout, as_dict, fields_of
from pipeline.spaces.observations import MASK_KEY

_FLAGS = ("acting", "terminated", "truncated")


class JointEnv(gym.Env):
    """Its reward, and each value of its `info`, is the mean of the agents'."""

    def __init__(self, game: Game, layout: GameLayout, info_names: tuple[str, ...]) -> None:
        self.observation_space = layout.observation_space
        self.action_space = layout.codec.space
        self.metadata = getattr(game.env, "metadata", {})
        self.render_mode = getattr(game.env, "render_mode", None)
        self._game = game
        self._layout = layout
        self._info_names = info_names
        self._positions = {name: position for position, name in enumerate(game.names)}
        self._blank = layout.blank_record()
        self._bytes = np.zeros(layout.record.itemsize, np.uint8)
        self._record = self._bytes.view(layout.record)
        # Views of the record, made once: looking up a field costs as much as filling it.
        self._parts = [fields_of(self._record[str(agent)]) for agent in range(len(game.names))]
        self._columns = {name: self._record[name][0] for name in (*_FLAGS, "reward")}
        self._last = Outcome()
        game.reads_state = layout.state_layout is not None

    def reset(self, *, seed: int | None = None, options: object = None) -> tuple[np.ndarray, dict]:
        self._record[:] = self._blank
        self._last = Outcome()
        outcome = self._game.reset(seed)
        if not outcome.acting:
            raise EnvError("No agent has a turn after the reset.")
        return self._observe(outcome), {}

    def step(self, action: tuple) -> tuple[np.ndarray, float, bool, bool, dict[str, float]]:
        actions = {name: action[self._positions[name]] for name in self._last.acting}
        outcome = self._game.step(actions)
        observation = self._observe(outcome)
        reward = sum(self._columns["reward"].tolist()) / len(self._positions)
        is_over = not outcome.acting
        truncated = is_over and bool(outcome.truncated)
        return observation, reward, is_over and not truncated, truncated, self._info(outcome)

    def render(self) -> Any:
        return self._game.env.render()

    def close(self) -> None:
        self._game.close()

    def get_wrapper_attr(self, name: str) -> Any:
        """Let `run.call_envs` reach the user's env, as not all its wrappers pass attributes on."""
        env = self._game.env
        return getattr(env if hasattr(env, name) else env.unwrapped, name)

    def _observe(self, outcome: Outcome) -> np.ndarray:
        record = self._record
        for name in (*self._last.terminated, *self._last.truncated):
            part = str(self._positions[name])
            record[part] = self._blank[part]  # a central critic sees that it has left
        for column in _FLAGS:
            flags = self._columns[column]
            flags.fill(False)
            for name in getattr(outcome, column):
                flags[self._position(name)] = True
        rewards = self._columns["reward"]
        rewards.fill(0)
        for name, reward in outcome.rewards.items():
            rewards[self._position(name)] = as_number(reward, "an agent's reward")

        for name in outcome.acting:
            self._write_observation(name, outcome, with_mask=True)
        for name in outcome.truncated:  # its value is bootstrapped
            if outcome.observations.get(name) is not None:
                self._write_observation(name, outcome, with_mask=False)
        if outcome.state is not None:
            assert self._layout.state_layout is not None
            for key, value in self._layout.state_layout.read({STATE_KEY: outcome.state}).items():
                record[STATE_KEY][key] = value
        self._last = outcome
        return self._bytes.reshape(1, 1, -1).copy()

    def _write_observation(self, name: Name, outcome: Outcome, with_mask: bool) -> None:
        position = self._positions[name]
        layout = self._layout.roster.layouts[position]
        if name not in outcome.observations:
            raise EnvError(f"{name} is in `agents`, but has no observation.")
        observation = as_dict(outcome.observations[name])
        try:
            if with_mask:
                info = outcome.infos.get(name) or {}
                mask = None if layout.ignores_info_mask else info.get(MASK_KEY)
                arrays = layout.read(observation, mask)
            else:
                arrays = layout.read_fields(observation)
        except EnvError as error:
            raise EnvError(f"for {name}, {error}") from None
        for key, value in arrays.items():
            self._parts[position][key][0] = value

    def _position(self, name: Name) -> int:
        if name not in self._positions:
            raise EnvError(f"{name!r} is not in the env's `possible_agents`.")
        return self._positions[name]

    def _info(self, outcome: Outcome) -> dict[str, float]:
        infos = [info for name, info in outcome.infos.items() if name in self._positions and info]
        means = {}
        for key in self._info_names:
            if values := [info_number(key, info[key]) for info in infos if key in info]:
                means[key] = sum(values) / len(values)
        return means
