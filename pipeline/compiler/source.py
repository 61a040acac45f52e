"""A loop as a C++ function.

Addresses, sizes and numbers are arguments and not part of the text. So the same function serves
another batch size, another width of network, and another value of a hyperparameter.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import torch

from pipeline.compiler.program import Loop, View

C_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "int64_t",
    torch.uint8: "uint8_t",
    torch.bool: "bool",
}
_SHORT_ROW = 8  # an inner loop of at most this length is written out, so that it can be unrolled
_COMBINED = {"+": "{} + {}", "max": "larger({}, {})", "min": "smaller({}, {})"}

Word = View | int | float  # an argument; a view stands for its address


class Function(NamedTuple):
    body: str  # of `void f(const Word* words, int64_t begin, int64_t end)`
    words: list[Word]
    tasks: int  # the length of the outer loop, which `begin` and `end` range over
    work: int  # in elements; 0 if threads cannot share the tasks


class _Dimension(NamedTuple):
    size: int
    strides: tuple[int, ...]  # one for each view


def loop_function(loop: Loop, private_blocks: Collection[int]) -> Function:
    """`private_blocks` are used by no other step, so their values never go to memory."""
    views = [view for view in loop.writes + loop.reads if view.block not in private_blocks]
    writer = _Writer(list(dict.fromkeys(views)))
    lines = writer.reduction(loop) if loop.reduction else writer.elementwise(loop)
    outer = writer.dimensions[0]
    work = math.prod(dimension.size for dimension in writer.dimensions)
    if loop.reduction and outer.strides[0] == 0:
        work = 0
    return Function("\n".join(writer.declarations + lines), writer.words, outer.size, work)


class _Writer:
    """View `n` has the pointer `pn`, and dimension `n` has the index `in`."""

    def __init__(self, views: list[View]) -> None:
        self.words: list[Word] = []
        self.declarations: list[str] = []
        self.dimensions = _dimensions(views)
        self._elements = {view: self._element(view, index) for index, view in enumerate(views)}

    def elementwise(self, loop: Loop) -> list[str]:
        values: dict[View, str] = {}  # the variable with each view's newest value
        body = []
        for index, assignment in enumerate(loop.assignments):
            c_type = C_TYPES[assignment.target.dtype]
            body.append(f"{c_type} v{index} = {c_type}({self._formula(loop, index, values)});")
            values[assignment.target] = f"v{index}"
        for view, value in values.items():
            if view in self._elements:
                body.append(f"{self._elements[view]} = {value};")
        *outer, inner = self._headers()
        return [*outer, "#pragma omp simd", inner, "{", *body, "}"]

    def reduction(self, loop: Loop) -> list[str]:
        assert loop.reduction is not None
        combined = _COMBINED[loop.reduction].format
        target = self._elements[loop.writes[0]]
        value = self._formula(loop, 0, {})
        *outer, inner = self._headers()
        if self.dimensions[-1].strides[0] != 0:
            return [*outer, "#pragma omp simd", inner, f"{target} = {combined(target, value)};"]
        # OpenMP's own maximum would lose a NaN.
        pragma = "#pragma omp simd reduction(+:total)" if loop.reduction == "+" else ""
        row = [pragma, inner, f"total = {combined('total', value)};"]
        return [*outer, "{", f"auto total = {target};", *row, f"{target} = total;", "}"]

    def _formula(self, loop: Loop, index: int, values: dict[View, str]) -> str:
        assignment = loop.assignments[index]
        c_type = C_TYPES[assignment.dtype]
        operands = {}
        for name, operand in assignment.operands.items():
            if isinstance(operand, View):
                operands[name] = f"T({values.get(operand) or self._elements[operand]})"
            elif name in ("alpha", "scale", "input_scale") and operand == 1:  # as nearly always
                operands[name] = "T(1)"
            else:
                operands[name] = self._argument(operand, c_type, "number")
        return assignment.formula.format(**operands).replace("T(", f"{c_type}(")

    def _headers(self) -> list[str]:
        headers = ["for (int64_t i0 = begin; i0 < end; ++i0)"]
        for depth, dimension in enumerate(self.dimensions[1:], start=1):
            is_short = depth == len(self.dimensions) - 1 and dimension.size <= _SHORT_ROW
            size = dimension.size if is_short else self._integer(dimension.size)
            headers.append(f"for (int64_t i{depth} = 0; i{depth} < {size}; ++i{depth})")
        return headers

    def _element(self, view: View, index: int) -> str:
        # As bytes, because GCC does not vectorise over arrays of bool.
        c_type = "uint8_t" if view.dtype == torch.bool else C_TYPES[view.dtype]
        pointer = self._argument(view, f"{c_type}*", "address")
        terms = []
        for depth, dimension in enumerate(self.dimensions):
            stride = dimension.strides[index]
            if stride == 1:
                terms.append(f"i{depth}")
            elif stride:
                terms.append(f"i{depth} * {self._integer(stride)}")
        return f"{pointer}[{' + '.join(terms) or 0}]"

    def _integer(self, value: int) -> str:
        return self._argument(value, "int64_t", "integer")

    def _argument(self, value: Word, c_type: str, member: str) -> str:
        position = len(self.words)
        self.words.append(value)
        self.declarations.append(f"auto a{position} = ({c_type}) words[{position}].{member};")
        return f"a{position}"


def _dimensions(views: list[View]) -> list[_Dimension]:
    """Order the loops as memory lies, outermost first, and join those that run on in every view."""
    dimensions = [
        _Dimension(size, tuple(view.strides[dim] for view in views))
        for dim, size in enumerate(views[0].shape)
        if size > 1
    ]
    dimensions.sort(key=lambda dimension: sum(dimension.strides), reverse=True)
    joined: list[_Dimension] = []
    for inner in dimensions:
        if joined and joined[-1].strides == tuple(inner.size * step for step in inner.strides):
            joined[-1] = _Dimension(joined[-1].size * inner.size, inner.strides)
        else:
            joined.append(inner)
    return joined or [_Dimension(1, (0,) * len(views))]
