"""A recorded function, and the steps that it is lowered to. None of them holds any data."""

import math
from typing import NamedTuple

import torch
from torch._ops import OpOverload

from pipeline.system.tensors import leaves_of


class CannotCompileError(Exception):
    """The message completes the sentence "It is not compiled, as ..."."""


def obstacle_from(error: Exception) -> str:
    """Complete that sentence for any error. A fault of ours must cost a run only its speed."""
    if isinstance(error, CannotCompileError):
        return str(error)
    first_line = str(error).partition("\n")[0]
    return f"compiling it failed with {type(error).__name__}: {first_line:.200}"


class View(NamedTuple):
    """Where a tensor lies in a numbered block of memory. The units are its elements."""

    block: int
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: torch.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        expected = zip(self.shape, self.strides, contiguous_strides(self.shape), strict=True)
        return all(size == 1 or stride == wanted for size, stride, wanted in expected)

    def may_overlap(self, other: "View") -> bool:
        return self.block == other.block and (
            self.dtype != other.dtype or (self.offset < other.end and other.offset < self.end)
        )

    @property
    def end(self) -> int:
        """The offset that follows its last element."""
        spans = zip(self.shape, self.strides, strict=True)
        return self.offset + 1 + sum((size - 1) * stride for size, stride in spans)

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        """Spread it over a larger shape, as torch would. A dimension of 1 gets a stride of 0."""
        own = [
            0 if size == 1 else step for size, step in zip(self.shape, self.strides, strict=True)
        ]
        return self._replace(shape=shape, strides=(0,) * (len(shape) - len(own)) + tuple(own))

    def unsqueeze(self, dim: int) -> "View":
        shape = (*self.shape[:dim], 1, *self.shape[dim:])
        return self._replace(shape=shape, strides=(*self.strides[:dim], 0, *self.strides[dim:]))

    def narrow(self, dim: int, start: int, length: int) -> "View":
        shape = (*self.shape[:dim], length, *self.shape[dim + 1 :])
        return self._replace(offset=self.offset + start * self.strides[dim], shape=shape)


Operand = View | float


class Operation(NamedTuple):
    """One of torch's operations, with a `View` in place of each tensor."""

    function: OpOverload
    args: tuple
    kwargs: dict[str, object]
    results: tuple[View | None, ...]  # None for one that is no new tensor
    changed: tuple[View, ...]  # the arguments that it writes to

    @property
    def reads(self) -> list[View]:
        return leaves_of((self.args, self.kwargs), View)

    @property
    def writes(self) -> list[View]:
        return [*filter(None, self.results), *self.changed]

    @property
    def is_check(self) -> bool:
        """Whether it is there only to raise an error, as `torch._assert_async` is."""
        return not (self.changed or self.function._schema.returns)


class Assignment(NamedTuple):
    """target = formula(operands), for each element. Every view has the same shape."""

    target: View
    formula: str  # C++, with `{name}` for an operand and `T` for the type that it computes in
    operands: dict[str, Operand]
    dtype: torch.dtype

    @property
    def reads(self) -> list[View]:
        return [operand for operand in self.operands.values() if isinstance(operand, View)]


class Loop(NamedTuple):
    """Assignments that are made together, element by element.

    With a `reduction`, there is one assignment, and its target has a stride of 0 in the dimensions
    over which the values are combined with what it holds already.
    """

    assignments: list[Assignment]
    reduction: str | None = None  # "+", "max" or "min"

    @property
    def reads(self) -> list[View]:
        return [view for assignment in self.assignments for view in assignment.reads]

    @property
    def writes(self) -> list[View]:
        return [assignment.target for assignment in self.assignments]


class Kernel(NamedTuple):
    """A call of a function in `assets/kernels.cpp`, whose arguments are these, in this order."""

    name: str
    writes: list[View]
    reads: list[View]
    numbers: list[int | float]
    tasks: int  # independent parts, which threads may share
    work: int  # roughly, in elements of a simple loop


Step = Operation | Loop | Kernel


def contiguous_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))
