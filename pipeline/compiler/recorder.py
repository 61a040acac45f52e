"""Recording the torch operations of one real call, backward passes included.

Torch's own tracers take seconds to import. This one needs only to know which memory each operation
reads and writes, so reshaping, slicing and transposing leave no trace.
"""

import contextlib
import functools
import gc
import weakref
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from pipeline.compiler.exits import ExitWatch
from pipeline.compiler.program import CannotCompileError, Operation, View, obstacle_from
from pipeline.system.tensors import leaves_of, map_leaves

aten = torch.ops.aten

_ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}
_MASK_TYPES = (torch.bool, torch.uint8)
_RUNNING_STATISTICS = ("running_mean", "running_var")  # batch norms write them, and do not say so


@dataclass
class Recording:
    operations: list[Operation] = field(default_factory=list)
    arguments: list[View] = field(default_factory=list)
    outputs: list[View] = field(default_factory=list)
    block_bytes: list[int] = field(default_factory=list)
    # The blocks that outlive a call, such as weights. All others are the call's own.
    state: dict[int, UntypedStorage] = field(default_factory=dict)
    constants: dict[int, Tensor] = field(default_factory=dict)  # state that only a plan holds
    # What the call changed, as it was before.
    old_values: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    old_random_states: list[tuple[torch.Generator, Tensor]] = field(default_factory=list)
    obstacle: str | None = None  # why these operations do not stand for the function
    ran_user_code: bool = False

    def undo(self) -> None:
        for tensor, old in self.old_values:
            tensor.copy_(old)
        for generator, state in reversed(self.old_random_states):
            generator.set_state(state)
        self.old_values.clear()

    def is_same_as(self, other: "Recording") -> bool:
        return self._facts() == other._facts() and all(
            torch.equal(tensor, other.constants[block]) for block, tensor in self.constants.items()
        )

    def repeats_noise_of(self, other: "Recording") -> bool:
        """Say whether both began a draw in the same state, as after seeding a generator."""
        pairs = zip(self.old_random_states, other.old_random_states, strict=True)
        return any(torch.equal(ours, theirs) for (_, ours), (_, theirs) in pairs)

    def _facts(self) -> tuple:
        addresses = {
            block: None if block in self.constants else storage.data_ptr()
            for block, storage in self.state.items()
        }
        return self.operations, self.outputs, self.block_bytes, addresses


def record(function: Callable[[], Any], arguments: Sequence[Tensor]) -> tuple[Any, Recording]:
    """Call a function that reads these tensors, which share no memory. Return its result too."""
    recorder = _Recorder(arguments)
    with ExitWatch(record.__code__) as watch, recorder:
        result = function()
    recording = recorder.recording
    recording.ran_user_code = watch.ran_user_code
    recording.obstacle = recording.obstacle or watch.obstacle
    with recorder.unless_obstructed():
        if not recording.obstacle:
            recorder.finish(leaves_of(result, Tensor))
    return result, recording


def is_recording() -> bool:
    """Say whether some caller in this thread is being recorded, and must see every operation."""
    return torch._C._len_torch_dispatch_stack() > 0


class _Recorder(TorchDispatchMode):
    def __init__(self, arguments: Sequence[Tensor]) -> None:
        super().__init__()
        self.recording = Recording()
        self._blocks = weakref.WeakKeyDictionary[UntypedStorage, int]()
        self._changed_state: set[int] = set()
        self.recording.arguments = [self.view(tensor, is_new=True) for tensor in arguments]

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # true would import it

    def __torch_dispatch__(
        self, func: OpOverload, types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        kwargs = kwargs or {}
        recording = self.recording
        if torch.is_inference_mode_enabled():  # it hides which operations copy
            recording.obstacle = "it uses torch.inference_mode(). Use torch.no_grad()"
        is_constant = func is aten.lift_fresh.default
        if recording.obstacle or (_only_views(func) and not is_constant):
            return func(*args, **kwargs)
        if is_constant:
            with self.unless_obstructed():
                self._record_constant(args[0])
            return args[0]

        with self.unless_obstructed():
            _require_repeatable(func, args)
            changed = _changed_arguments(func, args, kwargs)
            operation = self._begin(func, args, kwargs, changed)
        result = func(*args, **kwargs)
        with self.unless_obstructed():
            if not recording.obstacle:
                self._end(operation, changed, as_sequence(result))
        return result

    @contextlib.contextmanager
    def unless_obstructed(self) -> Iterator[None]:
        """A failure to record must not disturb the call, which then stands as an eager one."""
        try:
            yield
        except Exception as error:
            self.recording.obstacle = obstacle_from(error)

    def finish(self, outputs: list[Tensor]) -> None:
        if any(tensor.requires_grad for tensor in outputs):
            raise CannotCompileError("its result needs a gradient")
        self.recording.outputs = [self.view(tensor) for tensor in outputs]
        if self._has_kept_tensors():
            gc.collect()  # a cycle may be all that holds them
            if self._has_kept_tensors():
                raise CannotCompileError("it keeps a new tensor for later. Copy it into a buffer")

    def view(self, tensor: Tensor, is_new: bool = False) -> View:
        """Memory that we have not seen being made is state."""
        is_plain = type(tensor) in (Tensor, torch.nn.Parameter) and tensor.layout == torch.strided
        if not (is_plain and tensor.is_cpu) or tensor.is_complex() or tensor.is_neg():
            raise CannotCompileError("it uses a tensor that is not real, dense and on the CPU")
        storage = tensor.untyped_storage()
        block = self._blocks.get(storage)
        if block is None:
            block = len(self.recording.block_bytes)
            self._blocks[storage] = block
            self.recording.block_bytes.append(storage.nbytes())
            if not is_new:
                self.recording.state[block] = storage
        elif storage.nbytes() != self.recording.block_bytes[block]:
            raise CannotCompileError("it resizes a tensor")
        offset = int(tensor.storage_offset())
        return View(block, offset, tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def _begin(
        self, func: OpOverload, args: tuple, kwargs: dict[str, Any], changed: list[Tensor]
    ) -> Operation:
        """Keep what the operation is about to change, and return it without its results."""
        arg_views, kwarg_views = map_leaves((args, kwargs), Tensor, self.view)
        self._keep_old_values(changed)
        if torch.Tag.nondeterministic_seeded in func.tags:
            [generator] = leaves_of((args, kwargs), torch.Generator) or [torch.default_generator]
            self.recording.old_random_states.append((generator, generator.get_state()))
        return Operation(func, arg_views, kwarg_views, (), tuple(map(self.view, changed)))

    def _end(self, operation: Operation, changed: list[Tensor], results: Sequence) -> None:
        if operation.changed != tuple(map(self.view, changed)):
            raise CannotCompileError("it resizes a tensor")
        if any(isinstance(result, int | float) for result in results):
            raise CannotCompileError(f"it reads the result of {operation.function} in Python")
        operation = operation._replace(results=tuple(map(self._view_if_new, results)))
        is_allocation = operation.function.overloadpacket in _ALLOCATIONS
        if (operation.writes or operation.is_check) and not is_allocation:
            self.recording.operations.append(operation)

    def _has_kept_tensors(self) -> bool:
        recording = self.recording
        expected = {view.block for view in recording.arguments + recording.outputs}
        return bool(set(self._blocks.values()) - expected - recording.state.keys())

    def _view_if_new(self, result: object) -> View | None:
        if isinstance(result, Tensor) and result.untyped_storage() not in self._blocks:
            return self.view(result, is_new=True)
        return None

    def _record_constant(self, tensor: Tensor) -> None:
        """`torch.tensor(...)` fills it out of our sight. Each call must get a fresh copy."""
        if result := self._view_if_new(tensor):
            copy = tensor.clone()
            original = self.view(copy)
            self.recording.constants[original.block] = copy
            self.recording.operations.append(
                Operation(aten.clone.default, (original,), {}, (result,), ())
            )

    def _keep_old_values(self, changed: list[Tensor]) -> None:
        for tensor in changed:
            block = self.view(tensor).block
            if block in self.recording.state and block not in self._changed_state:
                self._changed_state.add(block)
                whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
                self.recording.old_values.append((whole, whole.clone()))


def as_sequence(result: object) -> Sequence:
    """Return an operation's results, of which it may have one or several."""
    return result if isinstance(result, list | tuple) else [result]


@functools.cache
def _only_views(func: OpOverload) -> bool:
    return func.is_view or torch.Tag.inplace_view in func.tags


def _require_repeatable(func: OpOverload, args: tuple) -> None:
    """One run of this operation must stand for all of them."""
    if torch.Tag.data_dependent_output in func.tags:
        raise CannotCompileError("it reads a tensor's value in Python, as .item() and an if do")
    if func is aten.index.Tensor:
        if any(index.dtype in _MASK_TYPES for index in leaves_of(args[1], Tensor)):
            raise CannotCompileError("it indexes with a mask, so that a shape depends on values")
    elif torch.Tag.dynamic_output_shape in func.tags or func is aten._pack_padded_sequence.default:
        name = func.overloadpacket.__name__
        raise CannotCompileError(f"the shape that {name} gives depends on values")
    if func.namespace == "c10d":
        raise CannotCompileError("it exchanges tensors with other learners")
    if func.namespace != "aten":
        raise CannotCompileError(f"it uses the operation {func}")


def _changed_arguments(func: OpOverload, args: tuple, kwargs: dict[str, Any]) -> list[Tensor]:
    values = [
        args[position] if position < len(args) else kwargs.get(name)
        for position, name in _writable_parameters(func)
    ]
    return leaves_of(values, Tensor)


@functools.cache
def _writable_parameters(func: OpOverload) -> list[tuple[int, str]]:
    return [
        (position, parameter.name)
        for position, parameter in enumerate(func._schema.arguments)
        if (parameter.alias_info is not None and parameter.alias_info.is_write)
        or parameter.name in _RUNNING_STATISTICS
    ]
