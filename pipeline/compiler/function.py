"""A function of tensors that runs as a compiled plan where it can, and eagerly where it cannot."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import torch
from torch import Tensor, nn

from pipeline.compiler.plan import Arena, Plan
from pipeline.compiler.program import CannotCompileError, obstacle_from
from pipeline.compiler.python_state import Attributes, python_state
from pipeline.compiler.recorder import Recording, is_recording, record
from pipeline.compiler.user_code import user_code_in
from pipeline.system.tensors import leaves_of, map_leaves

Result = TypeVar("Result")
Builder = Callable[[Iterator[Tensor]], Any]

_SEQUENCES = (list, tuple)
_MOST_PLANS = 256
# Rounding stays far below these, even where it tips a ReLU or a clip. A fault does not.
_CHANGE_TOLERANCE = 0.05  # of the norm of a state's change
_OUTPUT_TOLERANCE = 0.02  # of an output's norm, or of 1 if that is larger


@dataclass
class _Entry:
    plan: Plan
    recording: Recording
    build_result: Builder
    is_current: bool = True
    is_on_trial: bool = False  # its next call is recorded too, and must do the same


class CompiledFunction(Generic[Result]):
    """Arguments and results are tensors in nested tuples and dicts.

    Each combination of shapes and of other, hashable arguments gets a plan of its own. A call's
    result never depends on whether its plan was new, so a resumed run stays exact.
    """

    def __init__(
        self,
        function: Callable[..., Result],
        owner: nn.Module,
        enabled: bool,
        threads: int = 1,
        takes_user_code: bool = True,
    ) -> None:
        """`owner` holds the networks that the function runs.

        A user's code is recorded again after each `recheck`, which pays only if many calls follow.
        """
        self.enabled = enabled
        self.obstacle: str | None = None  # why it has stopped being enabled
        self._function = function
        self._owner = owner
        self._threads = threads
        self._takes_user_code = takes_user_code
        self._has_user_code = False
        self._has_passed_trial = False
        self._entries: dict[Hashable, _Entry] = {}
        self._checked_loops: set[frozenset[str]] = set()
        self._arena = Arena()
        self._attributes: Attributes | None = None
        self._user_code: list[object] = []
        self._python_state: list[object] | None = None  # as the latest recording began

    def __call__(self, *args: object) -> Result:
        if not self.enabled or is_recording():
            return self._function(*args)
        tensors: list[Tensor] = []
        description: list[Hashable] = [torch.is_grad_enabled()]
        _describe(args, description, tensors)
        signature = tuple(description)
        entry = self._entries.get(signature)
        if entry is None or not entry.is_current or entry.is_on_trial:
            return self._record(signature, args)
        return entry.build_result(iter(entry.plan(tensors)))

    def recheck(self) -> None:
        """Record again at the next call, if any Python value could have changed."""
        if self._attributes is None:
            return
        if self._has_user_code or self._attributes.have_changed():
            self._attributes = None
            self._python_state = None
            for entry in self._entries.values():
                entry.is_current = False
                entry.is_on_trial = False

    def has_python_changed(self) -> bool:
        """Say whether the Python values differ from those that were recorded."""
        if self._python_state is not None:
            return python_state(self._owner, self._user_code) != self._python_state
        return self._attributes is not None and self._attributes.have_changed()

    def give_up(self, obstacle: str) -> None:
        self.enabled = False
        self.obstacle = obstacle
        self._attributes = None
        self._python_state = None
        self._entries.clear()
        self._arena = Arena()

    def _record(self, signature: Hashable, args: tuple) -> Result:
        """Call the function itself. If it can be compiled, undo that and run its plan instead."""
        try:
            self._note_python_state()
        except Exception as error:
            self.give_up(obstacle_from(error))
            return self._function(*args)
        copies = map_leaves(args, Tensor, _dense_copy)
        result, recording = record(lambda: self._function(*copies), leaves_of(copies, Tensor))
        try:
            self._require_repeatable(recording)
            plan = self._plan_for(signature, recording)
            outputs = self._replay(plan, recording, leaves_of(args, Tensor), result)
        except Exception as error:
            self.give_up(obstacle_from(error))
            return result
        if len(self._entries) >= _MOST_PLANS:
            del self._entries[next(iter(self._entries))]
        is_on_trial = self._has_user_code and not self._has_passed_trial
        entry = _Entry(plan, recording, _builder(result), is_on_trial=is_on_trial)
        self._entries[signature] = entry
        return entry.build_result(iter(outputs))

    def _note_python_state(self) -> None:
        if self._attributes is None:
            self._attributes = Attributes(self._owner)
            self._user_code = list(user_code_in(self._owner))
        self._has_user_code = self._has_user_code or bool(self._user_code)
        if self._has_user_code and self._takes_user_code:
            self._python_state = python_state(self._owner, self._user_code)

    def _require_repeatable(self, recording: Recording) -> None:
        """Raise unless a plan would do all that the function does, call after call."""
        if recording.obstacle:
            raise CannotCompileError(recording.obstacle)
        self._has_user_code = self._has_user_code or recording.ran_user_code
        if self._has_user_code and not self._takes_user_code:
            raise CannotCompileError(
                "your own code must be recorded for each update, which has too few steps to gain"
            )
        if self.has_python_changed():
            raise CannotCompileError("it changes a Python value or draws from NumPy or random")

    def _plan_for(self, signature: Hashable, recording: Recording) -> Plan:
        entry = self._entries.get(signature)
        is_same = entry is not None and recording.is_same_as(entry.recording)
        if entry is not None and entry.is_on_trial:
            if not is_same:
                raise CannotCompileError("it uses a Python value that differs from call to call")
            if recording.repeats_noise_of(entry.recording):
                raise CannotCompileError("it seeds a random generator")
            self._has_passed_trial = True
        if entry is not None and is_same:
            return entry.plan
        arena_size = self._arena.size
        plan = Plan(recording, self._arena, self._threads)
        if self._arena.size != arena_size:  # the other plans would keep the smaller arena alive
            self._entries.clear()
        return plan

    def _replay(
        self, plan: Plan, recording: Recording, arguments: list[Tensor], result: Result
    ) -> list[Tensor]:
        """Run the plan from the state in which the recorded call began. Check a new one."""
        expected_outputs = [output.clone() for output in leaves_of(result, Tensor)]
        changes = [(state, old, state.clone()) for state, old in recording.old_values]
        random_states = [(item, item.get_state()) for item, _ in recording.old_random_states]
        recording.undo()
        try:
            outputs = plan(arguments)
            if plan.loops not in self._checked_loops:
                _require_agreement(outputs, expected_outputs, changes)
                self._checked_loops.add(plan.loops)
        except Exception:  # the eager call stands
            for state, _, expected in changes:
                state.copy_(expected)
            for generator, random_state in random_states:
                generator.set_state(random_state)
            raise
        return outputs


def _require_agreement(
    outputs: list[Tensor], expected: list[Tensor], changes: list[tuple[Tensor, Tensor, Tensor]]
) -> None:
    are_same = [_is_same_output(*pair) for pair in zip(outputs, expected, strict=True)]
    are_same += [_is_same_change(*change) for change in changes]
    if not all(are_same):
        raise CannotCompileError("its compiled form gave another result")


def _builder(tree: Any) -> Builder:
    """Return a function that makes a tree like this one around the next tensors of an iterator."""
    if isinstance(tree, Tensor):
        return next
    if isinstance(tree, dict):
        by_key = [(key, _builder(item)) for key, item in tree.items()]
        return lambda tensors: {key: build(tensors) for key, build in by_key}
    if isinstance(tree, _SEQUENCES):
        make = getattr(tree, "_make", type(tree))
        builders = [_builder(item) for item in tree]
        return lambda tensors: make([build(tensors) for build in builders])
    return lambda _: tree


def _describe(items: Iterable[object], signature: list[Hashable], tensors: list[Tensor]) -> None:
    """Append the tensors to one list, and all but their values to the other."""
    for item in items:
        if isinstance(item, _SEQUENCES):
            signature.append(len(item))
            _describe(item, signature, tensors)
        elif isinstance(item, dict):
            signature.append(tuple(item))
            _describe(item.values(), signature, tensors)
        elif isinstance(item, Tensor):
            signature += (item.shape, item.dtype)
            tensors.append(item)
        else:
            signature.append(item)


def _dense_copy(tensor: Tensor) -> Tensor:
    return tensor.detach().clone(memory_format=torch.contiguous_format)


def _is_same_output(given: Tensor, expected: Tensor) -> bool:
    return not _distance(given, expected) > _OUTPUT_TOLERANCE * max(_distance(expected, 0), 1)


def _is_same_change(given: Tensor, old: Tensor, expected: Tensor) -> bool:
    rounding = 1e-6 * _distance(expected, 0)
    return not _distance(given, expected) > _CHANGE_TOLERANCE * _distance(expected, old) + rounding


def _distance(tensor: Tensor, other: Tensor | int) -> float:
    """A NaN or an infinity counts as a large number, so that it must be in both."""

    def finite(values: Tensor | int) -> Tensor:
        return torch.as_tensor(values).detach().double().nan_to_num(1e40, 1e40, -1e40)

    return float(torch.linalg.vector_norm(finite(tensor) - finite(other)))
