"""Torch's operations as loops and kernels. One that has no rule here stays an `Operation`."""

import functools
import math
import re
import sys
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._ops import OpOverload

from pipeline.compiler.formulas import COMPARISONS, formula
from pipeline.compiler.program import (
    Assignment,
    Kernel,
    Loop,
    Operand,
    Operation,
    Step,
    View,
    contiguous_strides,
)
from pipeline.compiler.source import C_TYPES

Arguments = dict[str, Any]  # of an operation, by name, with the defaults filled in
Steps = list[Step] | None  # None leaves the operation to torch

# In multiplications. Above this, torch's own library is the faster: on a Mac, it has a coprocessor.
_LARGEST_PRODUCT = 2**20 if sys.platform == "darwin" else 2**28
_LONGEST_SUM = 2**20  # beyond this, only torch's summing in stages is precise enough
_PANEL = 64  # the columns of a product that one task computes, as in `kernels.cpp`
_PLAIN_OVERLOADS = {"default", "self", "Scalar", "Tensor", "Tensor_Scalar", "Tensor_Tensor"}
_NEUTRAL = {"+": 0.0, "max": -math.inf, "min": math.inf}
_NO_REDUCTION = 0  # as a loss's `reduction`
_MEAN = 1


class Lowering:
    def __init__(self, block_bytes: list[int]) -> None:
        """`block_bytes` grows by the temporary blocks that the rules need."""
        self._block_bytes = block_bytes
        self._rules: dict[str, Callable[..., Steps]] = {
            "mm.default": lambda args, out: _product(args["self"], args["mat2"], out),
            "bmm.default": lambda args, out: _product(args["self"], args["mat2"], out),
            "mv.default": _matrix_times_vector,
            "addmm.default": lambda args, out: _affine(args, args["mat1"], args["mat2"], out),
            "baddbmm.default": lambda args, out: _affine(args, args["batch1"], args["batch2"], out),
            "sum.default": functools.partial(_reduction, "+"),
            "sum.dim_IntList": functools.partial(_reduction, "+"),
            "amax.default": functools.partial(_reduction, "max"),
            "amin.default": functools.partial(_reduction, "min"),
            "mean.default": _mean,
            "mean.dim": _mean,
            "std_mean.correction": _deviation_and_mean,
            "linalg_vector_norm.default": _norm,
            "mse_loss.default": _squared_error,
            "mse_loss_backward.default": _squared_error_backward,
            "huber_loss.default": _huber,
            "huber_loss_backward.default": _huber_backward,
            "cat.default": _concatenation,
            "slice_backward.default": _slice_backward,
            "select_backward.default": _select_backward,
            "stack.default": _stack,
            "native_layer_norm.default": _layer_norm,
            "native_layer_norm_backward.default": _layer_norm_backward,
            "_softmax.default": self._softmax,
            "_softmax_backward_data.default": self._softmax_backward,
            "_log_softmax.default": self._log_softmax,
            "_log_softmax_backward_data.default": self._log_softmax_backward,
        }

    def __call__(self, operation: Operation) -> list[Step]:
        views = operation.reads + operation.writes
        if operation.is_check:
            return [operation]
        if not any(view.size for view in operation.writes):
            return []
        if any(view.dtype not in C_TYPES or not view.size for view in views):
            return [operation]
        arguments = _by_name(operation)
        rule = self._rules.get(operation.function.__name__)
        if rule is None:
            steps = _elementwise(operation, arguments)
        elif _suits_rules(views):
            steps = rule(arguments, *operation.results)
        else:
            steps = None
        if steps is None or any(_is_left_to_torch(step) for step in steps):
            return [operation]
        return steps

    def _temporary(self, like: View, dim: int) -> View:
        """Make room for a reduction over `dim`, which is kept with a size of 1."""
        shape = like.narrow(dim, 0, 1).shape
        self._block_bytes.append(math.prod(shape) * like.dtype.itemsize)
        return View(len(self._block_bytes) - 1, 0, shape, contiguous_strides(shape), like.dtype)

    def _softmax(self, args: Arguments, out: View) -> Steps:
        x = args["self"]
        if not x.shape:
            return None
        dim = args["dim"] % len(x.shape)
        peak = self._temporary(x, dim)
        total = self._temporary(x, dim)
        return [
            *_reduce(peak, "max", x.shape, "{x}", x=x),
            _assign(out, "exponential({x} - {peak})", x=x, peak=peak),
            *_reduce(total, "+", x.shape, "{x}", x=out),
            _assign(out, "{x} / {total}", x=out, total=total),
        ]

    def _softmax_backward(self, args: Arguments, out: View) -> Steps:
        grad = args["grad_output"]
        if not grad.shape:
            return None
        y = args["output"]
        total = self._temporary(grad, args["dim"] % len(grad.shape))
        return [
            *_reduce(total, "+", grad.shape, "{grad} * {y}", grad=grad, y=y),
            _assign(out, "{y} * ({grad} - {total})", grad=grad, y=y, total=total),
        ]

    def _log_softmax(self, args: Arguments, out: View) -> Steps:
        x = args["self"]
        if not x.shape:
            return None
        dim = args["dim"] % len(x.shape)
        peak = self._temporary(x, dim)
        total = self._temporary(x, dim)
        return [
            *_reduce(peak, "max", x.shape, "{x}", x=x),
            _assign(out, "{x} - {peak}", x=x, peak=peak),
            *_reduce(total, "+", x.shape, "exponential({x})", x=out),
            _assign(total, "logarithm({x})", x=total),
            _assign(out, "{x} - {total}", x=out, total=total),
        ]

    def _log_softmax_backward(self, args: Arguments, out: View) -> Steps:
        grad = args["grad_output"]
        if not grad.shape:
            return None
        total = self._temporary(grad, args["dim"] % len(grad.shape))
        text = "{grad} - exponential({y}) * {total}"
        return [
            *_reduce(total, "+", grad.shape, "{x}", x=grad),
            _assign(out, text, grad=grad, y=args["output"], total=total),
        ]


def _suits_rules(views: list[View]) -> bool:
    return views[0].dtype.is_floating_point and len({view.dtype for view in views}) == 1


def _is_left_to_torch(step: Step) -> bool:
    """Say whether a loop would add up too many terms, or read what an earlier turn has written."""
    if not isinstance(step, Loop):
        return False
    [target] = step.writes
    if step.reduction:
        sizes = zip(target.shape, target.strides, strict=True)
        return math.prod(size for size, stride in sizes if stride == 0) > _LONGEST_SUM
    return any(view != target and view.may_overlap(target) for view in step.reads)


def _by_name(operation: Operation) -> Arguments:
    defaults = _defaults(operation.function)
    return defaults | dict(zip(defaults, operation.args, strict=False)) | operation.kwargs


@functools.cache
def _defaults(function: OpOverload) -> Arguments:
    return {parameter.name: parameter.default_value for parameter in function._schema.arguments}


def _elementwise(operation: Operation, arguments: Arguments) -> Steps:
    name, _, overload = operation.function.__name__.partition(".")
    if overload not in _PLAIN_OVERLOADS or len(operation.writes) != 1:
        return None
    name = name.removesuffix("_")
    [target] = operation.writes
    dtype = _compared_as(arguments) if name in COMPARISONS else target.dtype
    kind = "float" if dtype.is_floating_point else "bool" if dtype == torch.bool else "int"
    text = formula(name, arguments, kind)
    if text is None:
        return None
    operands = {key: arguments[key] for key in re.findall(r"{(\w+)}", text)}
    if kind == "int" and not all(_is_exact_in(dtype, operand) for operand in operands.values()):
        return None
    has_double = any(_promotes_to_double(operand, target) for operand in operands.values())
    if dtype == torch.float32 and has_double:
        dtype = torch.float64
    return [_assign(target, text, dtype, **operands)]


def _compared_as(arguments: Arguments) -> torch.dtype:
    def example(operand: Operand) -> Any:
        if isinstance(operand, View):
            return torch.empty([1] * min(len(operand.shape), 1), dtype=operand.dtype)
        return operand

    return torch.result_type(example(arguments["self"]), example(arguments.get("other", 0)))


def _is_exact_in(dtype: torch.dtype, operand: Operand) -> bool:
    """Numbers reach a loop as doubles, and C++ leaves a conversion that overflows undefined."""
    if isinstance(operand, View):
        return dtype == torch.int64 or not operand.dtype.is_floating_point
    return max(torch.iinfo(dtype).min, -(2**53)) <= operand <= min(torch.iinfo(dtype).max, 2**53)


def _promotes_to_double(operand: Operand, target: View) -> bool:
    """In place, torch computes in the wider type too. A 0-dim tensor counts as a mere number."""
    if not isinstance(operand, View) or operand.dtype != torch.float64:
        return False
    return bool(operand.shape) or not target.shape


def _assign(
    target: View, text: str, dtype: torch.dtype | None = None, /, **operands: Operand
) -> Loop:
    return Loop([_assignment(target, target.shape, text, dtype or target.dtype, operands)])


def _reduce(
    target: View, kind: str, shape: tuple[int, ...], text: str, /, **operands: Operand
) -> list[Step]:
    """Combine the formula's values over `shape` into a target that broadcasts to it."""
    start = _assign(target, "{neutral}", neutral=_NEUTRAL[kind])
    return [start, Loop([_assignment(target, shape, text, target.dtype, operands)], kind)]


def _assignment(
    target: View,
    shape: tuple[int, ...],
    text: str,
    dtype: torch.dtype,
    operands: dict[str, Operand],
) -> Assignment:
    spread = {
        name: operand.broadcast(shape) if isinstance(operand, View) else float(operand)
        for name, operand in operands.items()
    }
    return Assignment(target.broadcast(shape), text, spread, dtype)


def _with_reduced_dims(args: Arguments, out: View) -> View:
    """Return the result of a reduction as if it had been asked to keep its dimensions."""
    rank = len(args["self"].shape)
    if len(out.shape) == rank or not args.get("dim"):
        return out
    for dim in sorted(dim % rank for dim in args["dim"]):
        out = out.unsqueeze(dim)
    return out


def _reduction(kind: str, args: Arguments, out: View, text: str = "{x}") -> list[Step]:
    x = args["self"]
    return _reduce(_with_reduced_dims(args, out), kind, x.shape, text, x=x)


def _mean(args: Arguments, out: View) -> list[Step]:
    count = args["self"].size / out.size
    return [*_reduction("+", args, out), _assign(out, "{x} / {count}", x=out, count=count)]


def _deviation_and_mean(args: Arguments, deviation: View, mean: View) -> Steps:
    x = args["self"]
    if mean.size != 1:
        return None
    count = x.size - (1 if args["correction"] is None else args["correction"])
    return [
        *_mean(args, mean),
        *_reduce(deviation, "+", x.shape, "({x} - {mean}) * ({x} - {mean})", x=x, mean=mean),
        _assign(deviation, "root({x} / {count})", x=deviation, count=max(count, 0)),
    ]


def _norm(args: Arguments, out: View) -> Steps:
    if args["ord"] != 2:
        return None
    return [*_reduction("+", args, out, "{x} * {x}"), _assign(out, "root({x})", x=out)]


def _squared_error(args: Arguments, out: View) -> Steps:
    x = args["self"]
    if args["reduction"] != _MEAN or x.shape != args["target"].shape:
        return None
    total = _reduce(out, "+", x.shape, "({x} - {y}) * ({x} - {y})", x=x, y=args["target"])
    return [*total, _assign(out, "{x} / {count}", x=out, count=x.size)]


def _squared_error_backward(args: Arguments, out: View) -> Steps:
    x = args["self"]
    if args["reduction"] != _MEAN or x.shape != args["target"].shape:
        return None
    operands = {"x": x, "y": args["target"], "grad": args["grad_output"], "factor": 2 / x.size}
    return [_assign(out, "{factor} * ({x} - {y}) * {grad}", **operands)]


def _huber(args: Arguments, out: View) -> Steps:
    if args["reduction"] != _NO_REDUCTION:
        return None
    operands = {"x": args["self"], "y": args["target"], "delta": args["delta"]}
    return [_assign(out, "huber({x} - {y}, {delta})", **operands)]


def _huber_backward(args: Arguments, out: View) -> Steps:
    if args["reduction"] != _NO_REDUCTION or out.shape != args["target"].shape:
        return None
    operands = {"x": args["self"], "y": args["target"], "delta": args["delta"]}
    text = "{grad} * smaller(larger({x} - {y}, -{delta}), {delta})"
    return [_assign(out, text, grad=args["grad_output"], **operands)]


def _concatenation(args: Arguments, out: View) -> Steps:
    dim = args["dim"] % len(out.shape)
    steps: list[Step] = []
    start = 0
    for part in args["tensors"]:
        steps.append(_assign(out.narrow(dim, start, part.shape[dim]), "{x}", x=part))
        start += part.shape[dim]
    return steps


def _stack(args: Arguments, out: View) -> Steps:
    dim = args["dim"] % len(out.shape)
    parts = [part.unsqueeze(dim) for part in args["tensors"]]
    return _concatenation({"tensors": parts, "dim": dim}, out)


def _slice_backward(args: Arguments, out: View) -> Steps:
    dim = args["dim"] % len(out.shape)
    start, _, step = slice(args["start"], args["end"], args["step"]).indices(out.shape[dim])
    if step != 1:
        return None
    grad = args["grad_output"]
    return [_assign(out, "T(0)"), _assign(out.narrow(dim, start, grad.shape[dim]), "{x}", x=grad)]


def _select_backward(args: Arguments, out: View) -> Steps:
    dim = args["dim"] % len(out.shape)
    chosen = out.narrow(dim, args["index"] % out.shape[dim], 1)
    return [_assign(out, "T(0)"), _assign(chosen, "{x}", x=args["grad_output"].unsqueeze(dim))]


def _matrix_times_vector(args: Arguments, out: View) -> Steps:
    x = args["self"]
    return _reduce(out.unsqueeze(1), "+", x.shape, "{x} * {y}", x=x, y=args["vec"])


def _product(left: View, right: View, out: View) -> Steps:
    if len(out.shape) == 2:
        return _product(left.unsqueeze(0), right.unsqueeze(0), out.unsqueeze(0))
    batches, rows, columns = out.shape
    depth = left.shape[2]
    multiplications = out.size * depth
    if out.dtype != torch.float32 or not out.is_contiguous or multiplications > _LARGEST_PRODUCT:
        return None
    numbers: list[int | float] = [rows, columns, depth, *left.strides, *right.strides]
    tasks = batches * math.ceil(columns / _PANEL)
    return [Kernel("product", [out], [left, right], numbers, tasks, multiplications // 16)]


def _affine(args: Arguments, left: View, right: View, out: View) -> Steps:
    """The bias is added apart, where it fuses with the activation that follows."""
    steps = _product(left, right, out)
    if steps is None or args["alpha"] != 1 or args["beta"] != 1:
        return None
    return [*steps, _assign(out, "{x} + {bias}", x=out, bias=args["self"])]


def _fits_layer_norm(args: Arguments, views: Sequence[View]) -> bool:
    is_plain = all(view.is_contiguous and view.dtype == torch.float32 for view in views)
    return is_plain and len(args["normalized_shape"]) == 1


def _layer_norm(args: Arguments, out: View, mean: View, scale: View) -> Steps:
    x = args["input"]
    if not _fits_layer_norm(args, [x, out]):
        return None
    numbers = [x.shape[-1], float(args["eps"])]
    steps: list[Step] = [Kernel("standardise", [out, mean, scale], [x], numbers, mean.size, x.size)]
    if args["weight"] is not None:
        steps.append(_assign(out, "{x} * {weight}", x=out, weight=args["weight"]))
    if args["bias"] is not None:
        steps.append(_assign(out, "{x} + {bias}", x=out, bias=args["bias"]))
    return steps


def _layer_norm_backward(
    args: Arguments, x_grad: View | None, weight_grad: View | None, bias_grad: View | None
) -> Steps:
    x = args["input"]
    grad = args["grad_out"]
    mean = args["mean"]
    scale = args["rstd"]
    if x_grad is None or not _fits_layer_norm(args, [x, grad, x_grad, mean, scale]):
        return None
    steps: list[Step] = []
    if weight_grad is not None:
        text = "{grad} * ({x} - {mean}) * {scale}"
        steps += _reduce(weight_grad, "+", x.shape, text, grad=grad, x=x, mean=mean, scale=scale)
    if bias_grad is not None:
        steps += _reduce(bias_grad, "+", x.shape, "{x}", x=grad)
    if args["weight"] is not None:
        steps.append(_assign(x_grad, "{grad} * {weight}", grad=grad, weight=args["weight"]))
        grad = x_grad
    reads = [grad, x, mean, scale]
    return [*steps, Kernel("standardise_back", [x_grad], reads, [x.shape[-1]], mean.size, x.size)]
