"""Recording the torch operations of one real call, backward passes included.

Torch's own tracers take seconds to import. This one needs only to know which memory each operation
reads and writes, so reshaping, slicing and transposing leave no trace.
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, UntypedStorage
from torch._ops import OpOverload
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode, is_in_torch_dispatch_mode

from pipeline.compiler.program import Operation, View
from pipeline.system.tensors import leaves_of, map_leaves

aten = torch.ops.aten

_LEAVING_TORCH = {Tensor.tolist, Tensor.numpy, Tensor.__array__, Tensor.__dlpack__}
_ALLOCATIONS = {aten.empty, aten.empty_like, aten.empty_strided, aten.new_empty}


@dataclass
class Recording:
    operations: list[Operation] = field(default_factory=list)
    arguments: list[View] = field(default_factory=list)
    outputs: list[View] = field(default_factory=list)
    block_bytes: list[int] = field(default_factory=list)
    # The blocks that outlive a call, such as weights. All others are the call's own.
    state: dict[int, UntypedStorage] = field(default_factory=dict)
    # What the call changed, as it was before.
    old_values: list[tuple[Tensor, Tensor]] = field(default_factory=list)
    old_random_states: list[tuple[torch.Generator, Tensor]] = field(default_factory=list)
    obstacle: str | None = None  # why these operations do not stand for the function

    def undo(self) -> None:
        for tensor, old in self.old_values:
            tensor.copy_(old)
        for generator, state in reversed(self.old_random_states):
            generator.set_state(state)
        self.old_values.clear()
        self.old_random_states.clear()

    def is_same_as(self, other: "Recording") -> bool:
        ours = self.operations, self.outputs, [item.data_ptr() for item in self.state.values()]
        theirs = other.operations, other.outputs, [item.data_ptr() for item in other.state.values()]
        return ours == theirs


def record(function: Callable[[], Any], arguments: Sequence[Tensor]) -> tuple[Any, Recording]:
    """Call a function that reads these tensors, which share no memory. Return its result too."""
    recorder = _Recorder(arguments)
    with _WatchForExits(recorder.recording), recorder:
        result = function()
    recorder.recording.outputs = [recorder.view(tensor) for tensor in leaves_of(result, Tensor)]
    return result, recorder.recording


def is_recording() -> bool:
    """Say whether some caller is being recorded, and so must see every operation."""
    return is_in_torch_dispatch_mode()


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
        if func is aten.lift_fresh.default:
            return self._record_constant(args[0])
        if func.is_view or torch.Tag.inplace_view in func.tags:
            return func(*args, **kwargs)
        self.recording.obstacle = self.recording.obstacle or _obstacle(func, args)
        if self.recording.obstacle:
            return func(*args, **kwargs)

        arg_views, kwarg_views = map_leaves((args, kwargs), Tensor, self.view)
        changed = _changed_arguments(func, args, kwargs)
        changed_views = tuple(map(self.view, changed))
        self._keep_old_values(changed)
        if torch.Tag.nondeterministic_seeded in func.tags:
            generator = kwargs.get("generator") or torch.default_generator
            self.recording.old_random_states.append((generator, generator.get_state()))
        result = func(*args, **kwargs)

        if changed_views != tuple(map(self.view, changed)):
            self.recording.obstacle = "it resizes a tensor"
        results = tuple(map(self._view_if_new, as_sequence(result)))
        if (changed or any(results)) and func.overloadpacket not in _ALLOCATIONS:
            operation = Operation(func, arg_views, kwarg_views, results, changed_views)
            self.recording.operations.append(operation)
        return result

    def view(self, tensor: Tensor, is_new: bool = False) -> View:
        """Memory that we have not seen being made is state."""
        storage = tensor.untyped_storage()
        block = self._blocks.get(storage)
        if block is None:
            block = len(self.recording.block_bytes)
            self._blocks[storage] = block
            self.recording.block_bytes.append(storage.nbytes())
            if not is_new:
                self.recording.state[block] = storage
        offset = int(tensor.storage_offset())
        return View(block, offset, tuple(tensor.shape), tensor.stride(), tensor.dtype)

    def _view_if_new(self, result: object) -> View | None:
        if isinstance(result, Tensor) and result.untyped_storage() not in self._blocks:
            return self.view(result, is_new=True)
        return None

    def _record_constant(self, tensor: Tensor) -> Tensor:
        """`torch.tensor(...)` fills it out of our sight. Each call must get a fresh copy."""
        if result := self._view_if_new(tensor):
            original = self.view(tensor.clone())
            self.recording.operations.append(
                Operation(aten.clone.default, (original,), {}, (result,), ())
            )
        return tensor

    def _keep_old_values(self, changed: list[Tensor]) -> None:
        for tensor in changed:
            block = self.view(tensor).block
            if block in self.recording.state and block not in self._changed_state:
                self._changed_state.add(block)
                whole = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
                self.recording.old_values.append((whole, whole.clone()))


class _WatchForExits(TorchFunctionMode):
    """Some methods hand a tensor's values to Python without any operation."""

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self._recording = recording

    def __torch_function__(
        self, func: Callable[..., Any], types: object, args: tuple = (), kwargs: dict | None = None
    ) -> Any:
        if func in _LEAVING_TORCH:
            self._recording.obstacle = f"it calls {func.__name__}() on a tensor"
        return func(*args, **(kwargs or {}))


def as_sequence(result: object) -> Sequence:
    """Return an operation's results, of which it may have one or several."""
    return result if isinstance(result, list | tuple) else [result]


def _obstacle(func: OpOverload, args: tuple) -> str | None:
    """Say why one run of this operation does not stand for all of them, if it does not."""
    if torch.Tag.data_dependent_output in func.tags:
        return "it reads a tensor's value in Python, as .item() and an if do"
    if func is aten.index.Tensor:
        if any(index.dtype == torch.bool for index in leaves_of(args[1], Tensor)):
            return "it indexes with a boolean mask, so that a shape depends on values"
    elif torch.Tag.dynamic_output_shape in func.tags:
        return f"the shape that {func.overloadpacket.__name__} gives depends on values"
    if func.namespace != "aten" or "sparse" in func.__name__:
        return f"it uses the operation {func}"
    return None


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
        if parameter.alias_info is not None and parameter.alias_info.is_write
    ]
