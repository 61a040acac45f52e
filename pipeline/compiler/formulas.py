"""Torch's elementwise operations in C++, by the names of their arguments.

`assets/maths.h` has the functions that they call. An operation that is missing here is left to
torch, so adding one changes only the speed.
"""

from collections.abc import Mapping

COMPARISONS = {
    "eq": "{self} == {other}",
    "ne": "{self} != {other}",
    "ge": "{self} >= {other}",
    "gt": "{self} > {other}",
    "le": "{self} <= {other}",
    "lt": "{self} < {other}",
    "isnan": "{self} != {self}",
}
_FOR_ANY_TYPE = {
    "_to_copy": "{self}",
    "clone": "{self}",
    "copy": "{src}",
    "fill": "{value}",
    "full": "{fill_value}",
    "full_like": "{fill_value}",
    "scalar_tensor": "{s}",
    **dict.fromkeys(("zero", "zeros", "zeros_like", "new_zeros"), "T(0)"),
    **dict.fromkeys(("ones", "ones_like", "new_ones"), "T(1)"),
    "where": "choose({condition} != 0, {self}, {other})",
    "masked_fill": "choose({mask} != 0, {value}, {self})",
}
_FOR_BOOLEANS = {
    **dict.fromkeys(("bitwise_and", "logical_and", "mul"), "{self} & {other}"),
    **dict.fromkeys(("bitwise_or", "logical_or"), "{self} | {other}"),
    **dict.fromkeys(("bitwise_not", "logical_not"), "!{self}"),
}
_FOR_FLOATS = {
    "abs": "magnitude({self})",
    "add": "{self} + {alpha} * {other}",
    "addcdiv": "{self} + {value} * {tensor1} / {tensor2}",
    "addcmul": "{self} + {value} * {tensor1} * {tensor2}",
    "clamp_max": "smaller({self}, {max})",
    "clamp_min": "larger({self}, {min})",
    "div": "{self} / {other}",
    "elu": "{scale} * choose({self} > 0, {self}, {alpha} * exp_less_one({input_scale} * {self}))",
    "exp": "exponential({self})",
    "expm1": "exp_less_one({self})",
    "leaky_relu": "choose({self} > 0, {self}, {self} * {negative_slope})",
    "leaky_relu_backward": "choose({self} > 0, {grad_output}, {grad_output} * {negative_slope})",
    "lerp": "interpolated({self}, {end}, {weight})",
    "log": "logarithm({self})",
    "log1p": "log_one_plus({self})",
    "maximum": "larger({self}, {other})",
    "minimum": "smaller({self}, {other})",
    "mul": "{self} * {other}",
    "neg": "-{self}",
    "reciprocal": "T(1) / {self}",
    "relu": "larger({self}, T(0))",
    "rsqrt": "T(1) / root({self})",
    "rsub": "{other} - {alpha} * {self}",
    "sgn": "choose({self} > 0, T(1), choose({self} < 0, T(-1), T(0)))",
    "sigmoid": "sigmoid({self})",
    "sigmoid_backward": "{grad_output} * {output} * (T(1) - {output})",
    "silu": "{self} * sigmoid({self})",
    "silu_backward": "{grad_output} * silu_slope({self})",
    "softplus": "softplus({self}, {beta}, {threshold})",
    "softplus_backward": "{grad_output} * softplus_slope({self} * {beta}, {threshold})",
    "sqrt": "root({self})",
    "sub": "{self} - {alpha} * {other}",
    "tanh": "hyperbolic_tangent({self})",
    "tanh_backward": "{grad_output} * (T(1) - {output} * {output})",
    "threshold_backward": "choose({self} <= {threshold}, T(0), {grad_output})",
}


def formula(name: str, arguments: Mapping[str, object], kind: str) -> str | None:
    """Return the formula of an operation that computes in a "float", "bool" or "int" type."""
    if name in _FOR_ANY_TYPE or name in COMPARISONS:
        return (_FOR_ANY_TYPE | COMPARISONS)[name]
    if kind == "bool":
        return _FOR_BOOLEANS.get(name)
    if kind == "int":
        return None
    if name == "clamp":
        raised = "{self}" if arguments["min"] is None else "larger({self}, {min})"
        return raised if arguments["max"] is None else f"smaller({raised}, {{max}})"
    if name == "pow":
        known = {1: "{self}", 2: "{self} * {self}"}
        return known.get(arguments["exponent"], "power({self}, {exponent})")  # type: ignore[call-overload]
    if name == "nan_to_num":
        nan = "T(0)" if arguments["nan"] is None else "{nan}"
        above = "largest(T(0))" if arguments["posinf"] is None else "{posinf}"
        below = "-largest(T(0))" if arguments["neginf"] is None else "{neginf}"
        return f"made_finite({{self}}, {nan}, {above}, {below})"
    if name == "elu_backward" and not arguments["is_result"]:
        below = "{input_scale} * {alpha} * exponential({input_scale} * {self_or_result})"
        return f"{{grad_output}} * {{scale}} * choose({{self_or_result}} > 0, T(1), {below})"
    if name == "elu_backward":
        below = "{input_scale} * ({self_or_result} + {alpha} * {scale})"
        return f"{{grad_output}} * choose({{self_or_result}} > 0, {{scale}}, {below})"
    return _FOR_FLOATS.get(name)
