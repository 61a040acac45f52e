"""The values that a config file can hold, and operations on them with bounded time and memory."""

import ast
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

MAX_LENGTH = 10_000  # of a text or a list
MAX_INTEGER = 2**128


class NotUnderstoodError(Exception):
    """Only running the file could tell this value."""


@dataclass(frozen=True)
class Unknown:
    """Stands for such a value. It does no harm unless a key that matters is given it."""

    line: int
    source: str

    def __repr__(self) -> str:
        return f"`{self.source}` (line {self.line})"


@dataclass(frozen=True)
class Imported:
    """A module, or something in one, by its full name."""

    name: str


@dataclass(frozen=True)
class Layer:
    """An instance of a `torch.nn` class, such as `Tanh`."""

    name: str

    def __repr__(self) -> str:
        return f"nn.{self.name}()"


OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
FUNCTIONS: dict[str, Callable[..., Any]] = {
    **{f.__name__: f for f in (abs, bool, float, int, len, list, max, min, str, tuple)},
    **{f"math.{f.__name__}": f for f in (math.ceil, math.exp, math.floor, math.log, math.sqrt)},
    "round": lambda number, digits=None: round(number, digits and max(-30, min(digits, 30))),
}
CONSTANTS = {
    f"{module}.{name}": getattr(math, name)
    for module in ("math", "numpy")
    for name in ("e", "inf", "pi")
}


def is_scalar(value: Any) -> bool:
    return value is None or isinstance(value, bool | int | float | str)


def size_of(value: Any) -> int:
    return len(value) if isinstance(value, str | list | tuple | dict) else 1


def require_plain(*values: Any) -> None:
    """Scalars and flat lists only: work on anything nested could take unbounded time."""
    for value in values:
        if not all(map(is_scalar, value if isinstance(value, list | tuple) else [value])):
            raise NotUnderstoodError
        if isinstance(value, list | tuple) and sum(map(size_of, value)) > MAX_LENGTH:
            raise OverflowError("the list is too large")


def apply(operation: ast.AST, *operands: Any) -> Any:
    require_plain(*operands)
    kind, first, last = type(operation), operands[0], operands[-1]
    if kind not in OPERATORS:
        raise NotUnderstoodError
    if kind is ast.Mod and isinstance(first, str):
        require_short_format(first, *(last if isinstance(last, tuple) else [last]))
    whole = [abs(item) for item in operands if isinstance(item, int)]
    repeats = kind is ast.Mult and len(whole) == 1 and not any(type(x) is float for x in operands)
    if (kind in (ast.Pow, ast.LShift) and len(whole) == 2 and whole[1] > 128) or (
        repeats and whole[0] * size_of(first) * size_of(last) > MAX_LENGTH
    ):
        raise OverflowError("the result is too large")
    return bounded(OPERATORS[kind](*operands))


def require_short_format(template: str, *arguments: Any) -> None:
    """A width can ask for gigabytes, and a field can reach into an object."""
    require_plain(arguments)
    risky = r"\{[^{}]*(\d{3}|\{)|\{[^{}:]*[.\[]|%[^a-zA-Z%]*(\d{3}|\*)"
    if len(template) > 500 or re.search(risky, template):
        raise NotUnderstoodError


def bounded(value: Any) -> Any:
    if size_of(value) > MAX_LENGTH or (isinstance(value, int) and abs(value) > MAX_INTEGER):
        raise OverflowError("the result is too large")
    return value
