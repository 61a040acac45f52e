"""The calls that changed the envs, less whatever no new env would need."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pipeline.envs.arguments import own_copy
from pipeline.envs.calls.changes import Change
from pipeline.envs.calls.values import NotPlainError, decode, encode

_LARGE = 2**14  # bytes
_ROOM_FOR_REPLACED = 16 * 2**20  # bytes of large values that only a replay of episodes needs

Place = tuple[int, bytes, bool]  # an env, and the route and manner of a change in it


@dataclass(frozen=True)
class Call:
    """One `call_envs`: either the changes that it made, or the arguments to make it again."""

    name: str
    time: int  # by its manager's count of steps and resets
    changes: list[list[Change]] | None = None  # for each env, or one list for them all
    args: bytes | None = None
    seed: int | None = None  # of the global generators, while it ran
    subject: str = ""  # the attribute, for `set_wrapper_attr`
    dispensable: bool = False  # its manager saves the envs' whole state besides
    unsaved_args: tuple | None = field(default=None, compare=False)  # they serve only this process

    @classmethod
    def of(
        cls, name: str, args: tuple, time: int, seed: int | None, changes: list[list[Change]] | None
    ) -> "Call":
        subject = str(args[0]) if name == "set_wrapper_attr" and args else ""
        call = cls(name, time, changes, seed=seed, subject=subject)
        if changes is not None:
            return call
        try:
            return replace(call, args=encode(args, exact=False))
        except NotPlainError:
            return replace(call, unsaved_args=own_copy(args))

    @property
    def label(self) -> str:
        return f"call_envs({', '.join(repr(word) for word in (self.name, self.subject) if word)})"

    @property
    def can_be_saved(self) -> bool:
        return self.changes is not None or self.args is not None

    def arguments(self) -> tuple | None:
        """None if they were lost, or if the call is not one that a file may ask for."""
        if self.args is None:
            return self.unsaved_args
        args = decode(self.args)
        words = [self.name, *map(str, args[:1] if self.name.endswith("_wrapper_attr") else ())]
        return None if any(word.startswith("__") or "." in word for word in words) else args

    def for_rows(self, rows: slice) -> "Call":
        if self.changes is None or len(self.changes) == 1:
            return self
        return replace(self, changes=self.changes[rows])


class CallLog:
    def __init__(self, calls: list[Call] | None = None) -> None:
        self.calls = calls or []
        self._length_when_pruned = 0

    def add(self, call: Call, replay_from: float = math.inf) -> None:
        """A replay of the episodes under way needs the timing of the calls since `replay_from`."""
        self.calls = [old for old in self.calls if old.can_be_saved or old.label != call.label]
        self.calls.append(call)
        sizes = [len(change.value) for changes in call.changes or () for change in changes]
        is_large = sum(sizes) + len(call.args or b"") >= _LARGE
        if is_large or len(self.calls) > 2 * self._length_when_pruned:
            self.prune(replay_from)

    def prune(self, replay_from: float = math.inf) -> None:
        calls = _within_room(_without_overwritten(self.calls, replay_from))
        self.calls = [call for call in calls if call.changes is None or any(call.changes)]
        self._length_when_pruned = len(self.calls)


def calls_to_array(calls: list[Call]) -> np.ndarray:
    """For a checkpoint. Equal values are stored once."""
    numbers: dict[bytes | None, int] = {}

    def number(value: bytes | None) -> int:
        return numbers.setdefault(value, len(numbers))

    rows = []
    for call in calls:
        numbered = [
            [(number(route), in_place, number(value)) for route, in_place, value in own]
            for own in call.changes or ()
        ]
        changes = None if call.changes is None else numbered
        details = call.seed, call.subject, call.dispensable
        rows.append((call.name, call.time, changes, number(call.args), details))
    return np.frombuffer(encode((rows, list(numbers))), np.uint8).copy()


def calls_from_array(array: Any) -> list[Call]:
    rows, values = decode(np.asarray(array).tobytes())
    calls = []
    for name, time, numbered, args, (seed, subject, dispensable) in rows:
        changes = numbered and [
            [Change(values[route], in_place, values[value]) for route, in_place, value in own]
            for own in numbered
        ]
        calls.append(Call(name, time, changes, values[args], seed, subject, dispensable))
    return calls


def _without_overwritten(calls: list[Call], replay_from: float) -> list[Call]:
    """Of the changes to one place before the replay begins, only the last matters."""
    later: set[Place] = set()
    kept = []
    for call in reversed(calls):
        if call.changes is None:  # it is made again, and may read what was set before it
            later.clear()
        elif call.time < replay_from:
            changes = [
                [change for change in own if _place(row, change) not in later]
                for row, own in enumerate(call.changes)
            ]
            later.update(_place(row, change) for row, own in enumerate(changes) for change in own)
            call = replace(call, changes=changes)
        kept.append(call)
    return kept[::-1]


def _within_room(calls: list[Call]) -> list[Call]:
    """Past the room for them, the oldest large values give way to those that replaced them.

    The envs still end with the right values. If a replay needed the old ones, it goes astray.
    """
    successors: dict[Place, bytes] = {}
    stored: dict[bytes, bytes] = {}  # so that equal values share their memory
    room = _ROOM_FOR_REPLACED

    def kept(row: int, change: Change) -> Change:
        nonlocal room
        place = _place(row, change)
        value = change.value
        if len(value) >= _LARGE and value not in stored and place in successors:
            room -= len(value)
            if room < 0:
                value = successors[place]
        successors[place] = stored.setdefault(value, value)
        return change._replace(value=successors[place])

    result = []
    labels: set[str] = set()
    for call in reversed(calls):
        if call.changes is not None:
            changes = [
                [kept(row, change) for change in own] for row, own in enumerate(call.changes)
            ]
            call = replace(call, changes=changes)
        elif call.args is not None:
            if call.dispensable and len(call.args) >= _LARGE and call.label in labels:
                room -= len(call.args)
                if room < 0:
                    continue
            labels.add(call.label)
            call = replace(call, args=stored.setdefault(call.args, call.args))
        result.append(call)
    return result[::-1]


def _place(row: int, change: Change) -> Place:
    return row, change.route, change.in_place
