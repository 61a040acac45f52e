"""From the steps of a game to each agent's own transitions.

A transition runs from one of an agent's turns to its next, or to its end, and has all the reward
that arrives on the way. Each agent of each env has a column of them, padded at its end.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from pipeline.models.actor import Actor
from pipeline.rl.data import Rollout
from pipeline.spaces.layout import take_rows
from pipeline.spaces.observations import Arrays

_LENGTH_STEP = 8  # a compiled function is recorded anew for each length of rollout


class Sight(NamedTuple):
    """What a step or a reset showed, with a row for each column."""

    obs: Arrays
    acting: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray


class Ending(NamedTuple):
    """What the step did to each column's whole env."""

    is_over: np.ndarray  # its episode, for any reason
    is_cut: np.ndarray  # by the collector
    is_lost: np.ndarray  # its worker failed, so the step says nothing


class _Closed(NamedTuple):
    """The transitions that one step completed."""

    places: tuple[np.ndarray, np.ndarray]  # their rows and columns
    obs: Arrays
    values: Arrays


class Turns:
    """A transition that is open at the end of a rollout goes into the next."""

    def __init__(self, blank: Arrays, action_width: int, hidden_size: int) -> None:
        """`blank` has a row for each column, of values that a network can read."""
        count = len(next(iter(blank.values())))
        self._blank = blank
        # Of each agent's latest turn:
        self.obs = {key: array.copy() for key, array in blank.items()}
        self.hidden = np.zeros((count, hidden_size), np.float32)
        self._first = np.ones(count, bool)
        self._action = np.zeros((count, action_width), np.float32)
        self._log_prob = np.zeros(count, np.float32)
        self._next_hidden = self.hidden.copy()
        self._reward = np.zeros(count)
        self._acting = np.zeros(count, bool)  # its turn has come
        self._is_open = np.zeros(count, bool)  # it has acted, and waits for what comes of that
        # Of the rollout so far:
        self._lengths = np.zeros(count, np.int64)
        self._closed: list[_Closed] = []
        self._final: list[_Closed] = []  # what the last transitions of their episodes led to

    def begin(self, sight: Sight, starting: np.ndarray) -> None:
        """Begin a new episode in the columns that are `starting`."""
        self._is_open[starting] = False
        self._forget(starting)
        self._acting[starting] = sight.acting[starting]
        self._see(sight.obs, starting & sight.acting)

    def act(self, action: np.ndarray, log_prob: np.ndarray, next_hidden: np.ndarray) -> None:
        """Open a transition for each agent whose turn it is. The other rows are ignored."""
        acting = self._acting
        self._action[acting] = action[acting]
        self._log_prob[acting] = log_prob[acting]
        self._next_hidden[acting] = next_hidden[acting]
        self._reward[acting] = 0
        self._is_open |= acting

    def settle(self, sight: Sight, ending: Ending) -> None:
        """Take in what a step led to, before any reset."""
        is_sound = ~ending.is_lost
        terminated = sight.terminated & is_sound
        truncated = (sight.truncated | (sight.acting & ending.is_over)) & is_sound & ~terminated
        has_left = terminated | truncated
        is_complete = self._is_open & (has_left | (sight.acting & is_sound))
        self._reward += sight.reward
        # An episode may be cut while an agent waits for its turn. That transition has no end, and
        # stays as padding, whose observation is what the transition before it led to.
        closing = is_complete | (self._is_open & ending.is_over)
        if closing.any():
            values = {
                "hidden": self.hidden,
                "first": self._first,
                "action": self._action,
                "log_prob": self._log_prob,
                "reward": np.where(is_complete, self._reward, 0),
                "terminated": terminated,
                "truncated": truncated,
                "cut": truncated & ending.is_cut & ~sight.truncated,
                "valid": is_complete,
            }
            self._closed.append(self._taken(closing, self.obs, values))
            if (ends := closing & has_left).any():
                self._final.append(self._taken(ends, sight.obs, {"hidden": self._next_hidden}))
            self._lengths[closing] += 1
            self._is_open[closing] = False
            self._first[closing] = False
            self.hidden[closing] = self._next_hidden[closing]
        self._forget(has_left)
        self._acting = sight.acting.copy()
        self._see(sight.obs, sight.acting)

    def take_rollout(self, actor: Actor) -> Rollout | None:
        """Hand over the transitions that are complete, or None if there are none."""
        rollout = self._rollout(actor) if self._closed else None
        self.clear()
        return rollout if rollout is not None and rollout.valid.any() else None

    def clear(self) -> None:
        """Drop the transitions that are complete."""
        self._lengths[:] = 0
        self._closed = []
        self._final = []

    def state_dict(self) -> dict[str, Any]:
        """Return the arrays themselves. Call it between rollouts."""
        return {
            "obs": self.obs,
            "hidden": self.hidden,
            "first": self._first,
            "action": self._action,
            "log_prob": self._log_prob,
            "next_hidden": self._next_hidden,
            "reward": self._reward,
            "acting": self._acting,
            "is_open": self._is_open,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for key, array in self.obs.items():
            array[:] = state["obs"][key]
        for name, array in self.state_dict().items():
            if name != "obs":
                array[:] = state[name]

    def _forget(self, columns: np.ndarray) -> None:
        self._first[columns] = True
        self.hidden[columns] = 0

    def _see(self, obs: Arrays, columns: np.ndarray) -> None:
        for key, array in self.obs.items():
            array[columns] = obs[key][columns]

    def _taken(self, chosen: np.ndarray, obs: Arrays, values: Arrays) -> _Closed:
        columns = np.flatnonzero(chosen)
        places = (self._lengths[columns], columns)
        return _Closed(places, take_rows(obs, columns), take_rows(values, columns))

    def _rollout(self, actor: Actor) -> Rollout:
        def tensors(arrays: Arrays) -> dict[str, Tensor]:
            return {key: torch.tensor(array, device=actor.device) for key, array in arrays.items()}

        closed = _joined(self._closed)
        length = -(-int(self._lengths.max()) // _LENGTH_STEP) * _LENGTH_STEP
        shape = (length, len(self._lengths))
        obs = {key: np.repeat(array[None], length, axis=0) for key, array in self._blank.items()}
        values = {
            key: np.zeros(shape + array.shape[1:], array.dtype)
            for key, array in closed.values.items()
        }
        for key, array in obs.items():
            array[closed.places] = closed.obs[key]
        for key, array in values.items():
            array[closed.places] = closed.values[key]

        # The last transition of a column that goes on has led to that agent's latest turn.
        goes_on = values["valid"] & ~values["terminated"] & ~values["truncated"]
        last_rows = self._lengths - 1
        columns = np.flatnonzero(goes_on[last_rows, np.arange(shape[1])])
        unfinished = _Closed(
            places=(last_rows[columns], columns),
            obs=take_rows(self.obs, columns),
            values={"hidden": self.hidden[columns]},
        )
        successors = _joined([*self._final, unfinished])
        final = np.zeros(shape, bool)
        final[successors.places] = True
        order = np.argsort(np.ravel_multi_index(successors.places, shape))

        raw_obs = tensors(obs)
        steps = tensors(
            values | {"final": final, "final_hidden": successors.values["hidden"][order]}
        )
        return Rollout(
            obs=actor.normaliser(raw_obs),
            hidden=steps["hidden"],
            first=steps["first"],
            action=steps["action"],
            log_prob=steps["log_prob"],
            reward=steps["reward"],
            terminated=steps["terminated"],
            truncated=steps["truncated"],
            cut=steps["cut"],
            valid=steps["valid"],
            final=steps["final"],
            final_obs=actor.normaliser(tensors(take_rows(successors.obs, order))),
            final_hidden=steps["final_hidden"],
            obs_samples=actor.normaliser.samples(raw_obs, steps["valid"]),
            episode_returns=[],
            episode_lengths=[],
            counters={},
            info_totals=None,
        )


def _joined(pieces: list[_Closed]) -> _Closed:
    def joined(arrays: list[Arrays]) -> Arrays:
        return {key: np.concatenate([item[key] for item in arrays]) for key in arrays[0]}

    rows = np.concatenate([piece.places[0] for piece in pieces])
    columns = np.concatenate([piece.places[1] for piece in pieces])
    return _Closed(
        places=(rows, columns),
        obs=joined([piece.obs for piece in pieces]),
        values=joined([piece.values for piece in pieces]),
    )
