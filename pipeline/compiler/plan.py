"""A recording, ready to run again on fixed memory."""

import functools
import struct
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pipeline.compiler import library
from pipeline.compiler.fusion import fused, without_dead_steps
from pipeline.compiler.lowering import Lowering
from pipeline.compiler.memory import place
from pipeline.compiler.program import Kernel, Loop, Operation, View
from pipeline.compiler.recorder import Recording, as_sequence
from pipeline.compiler.source import Function, Word, loop_function
from pipeline.system.tensors import map_leaves

_WORTH_SHARING = 50_000  # elements. For less, waking a thread costs more than it saves


class Arena:
    """Memory for plans that never run at the same time."""

    def __init__(self) -> None:
        self._bytes = torch.empty(0, dtype=torch.uint8)

    @property
    def size(self) -> int:
        return len(self._bytes)

    def of_size(self, size: int) -> Tensor:
        if size > self.size:
            self._bytes = torch.zeros(size + size // 8, dtype=torch.uint8)
        return self._bytes


class Plan:
    def __init__(self, recording: Recording, arena: Arena, threads: int) -> None:
        """This compiles whatever loops are neither loaded nor in the cache."""
        block_bytes = list(recording.block_bytes)
        lower = Lowering(block_bytes)
        steps = [step for operation in recording.operations for step in lower(operation)]
        kept_blocks = [*recording.state, *(view.block for view in recording.outputs)]
        steps = fused(without_dead_steps(steps, kept_blocks))
        placement = place(steps, recording, block_bytes)
        memory = arena.of_size(placement.arena_bytes).untyped_storage()
        # Each block's storage, and its offset there in bytes. This also keeps them all alive.
        self._blocks = {block: (memory, start) for block, start in placement.offsets.items()}
        self._blocks |= {block: (storage, 0) for block, storage in recording.state.items()}
        self._threads = threads

        functions = {
            index: loop_function(step, placement.private_blocks)
            for index, step in enumerate(steps)
            if isinstance(step, Loop)
        }
        self.loops = frozenset(function.body for function in functions.values())
        self.torch_operations = [step.function for step in steps if isinstance(step, Operation)]
        addresses = library.loop_addresses(self.loops)
        self._calls: list[Callable[[], object]] = []
        table: list[int] = []  # of the compiled steps since the last of torch's
        for index, step in enumerate(steps):
            if isinstance(step, Operation):
                self._add_compiled(table)
                table = []
                self._calls.append(self._torch_call(step))
            elif isinstance(step, Kernel):
                function = Function("", [*step.writes, *step.reads, *step.numbers], *step[-2:])
                table += self._entry(library.kernel_address(step.name), function)
            else:
                table += self._entry(addresses[functions[index].body], functions[index])
        self._add_compiled(table)
        self._arguments = [self._tensor(view) for view in recording.arguments]
        self._outputs = [self._tensor(view) for view in recording.outputs]

    def __call__(self, arguments: Sequence[Tensor]) -> list[Tensor]:
        for own, given in zip(self._arguments, arguments, strict=True):
            own.copy_(given)
        for call in self._calls:
            call()
        return [output.clone() for output in self._outputs]

    def _entry(self, address: int, function: Function) -> list[int]:
        """Return one step of the table that `run` in `kernels.cpp` reads."""
        threads = self._threads if function.work >= _WORTH_SHARING else 1
        words = [self._word(word) for word in function.words]
        return [address, function.tasks, min(threads, function.tasks), len(words), *words]

    def _word(self, word: Word) -> int:
        if isinstance(word, View):
            storage, start = self._blocks[word.block]
            return storage.data_ptr() + start + word.offset * word.dtype.itemsize
        if isinstance(word, float):
            return struct.unpack("q", struct.pack("d", word))[0]
        return word

    def _add_compiled(self, table: list[int]) -> None:
        if table:
            words = np.array([*table, 0], np.int64)
            # The pointer object holds on to its array.
            self._calls.append(functools.partial(library.runner(), library.pointer_to(words)))

    def _torch_call(self, operation: Operation) -> Callable[[], None]:
        args, kwargs = map_leaves((operation.args, operation.kwargs), View, self._tensor)
        targets = [
            (position, self._tensor(view))
            for position, view in enumerate(operation.results)
            if view is not None
        ]
        function = operation.function

        def call() -> None:
            results = as_sequence(function(*args, **kwargs))
            for position, target in targets:
                target.copy_(results[position])

        return call

    def _tensor(self, view: View) -> Tensor:
        storage, start = self._blocks[view.block]
        offset = start // view.dtype.itemsize + view.offset
        return torch.empty(0, dtype=view.dtype).set_(storage, offset, view.shape, view.strides)
