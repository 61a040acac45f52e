"""Each formula and rule against torch. A test's cases make one function, and so one library."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from pipeline.compiler import library
from pipeline.compiler.function import CompiledFunction
from pipeline.compiler.plan import Arena, Plan
from pipeline.compiler.recorder import record
from pipeline.models.compute import denormals_flushed

SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-20, 21.0, -50.0, 87.0, -200.0, 1e30, -3e38]
SPECIAL += [math.inf, -math.inf, math.nan]


def draw(seed, *shapes):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, generator=generator) for shape in shapes]


def planned(function, arguments, threads=1):
    copies = [tensor.clone() for tensor in arguments]
    result, recording = record(lambda: function(*copies), copies)
    assert recording.obstacle is None
    return list(result), Plan(recording, Arena(), threads)


def assert_as_torch(function, recorded, given, tolerance=2e-6, in_torch=0):
    """The plan gets other values than it was recorded with. `function` returns named tensors."""
    names, plan = planned(function, recorded)
    expected = function(*(tensor.clone() for tensor in given))
    for name, result in zip(names, plan(given), strict=True):
        torch.testing.assert_close(
            result,
            expected[name],
            rtol=tolerance,
            atol=tolerance,
            equal_nan=True,
            msg=lambda text, name=name: f"{name}: {text}",
        )
    assert len(plan.torch_operations) == in_torch, plan.torch_operations


def gradient(function, x, upstream):
    x = x.detach().requires_grad_()
    return torch.autograd.grad(function(x), x, upstream)[0]


ACTIVATIONS = {
    "relu": F.relu,
    "elu": F.elu,
    "elu_in_place": lambda x: F.elu(x * 1, 0.7, inplace=True),
    "leaky_relu": F.leaky_relu,
    "softplus": F.softplus,
    "softplus_steep": lambda x: F.softplus(x, 2, 5),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "abs": torch.abs,
}


def formulas(x, y):
    def huber(x):
        return F.huber_loss(x, y, reduction="none", delta=1.5)

    unary = ["exp", "expm1", "log", "log1p", "neg", "reciprocal", "rsqrt", "sgn", "sqrt", "square"]
    binary = ["add", "sub", "mul", "div", "maximum", "minimum", "eq", "ne", "ge", "gt", "le", "lt"]
    binary += ["logical_and", "logical_or"]
    results = {name: getattr(x, name)() for name in unary}
    results |= {name: getattr(x, name)(y) for name in binary}
    for name, activation in ACTIVATIONS.items():
        results[name] = activation(x)
        results[f"{name} backward"] = gradient(activation, x, torch.full_like(x, 0.7))
    return results | {
        "alpha": torch.sub(x, y, alpha=0.5),
        "rsub": 2 - x,
        "addcmul": x.addcmul(y, y.tanh(), value=0.5),
        "addcdiv": x.addcdiv(y, x, value=-0.5),
        "huber": huber(x),
        "huber backward": gradient(huber, x, torch.full_like(x, 0.7)),
        "clamp": x.clamp(-1, 2),
        "clamp_min": x.clamp(min=0.5),
        "clamp by tensor": x.clamp(max=y),
        "pow": x**3,
        "pow of a number": 0.9**x,
        "lerp": x.clamp(-9, 9).lerp(y.clamp(-9, 9), 0.3),
        "where": torch.where(x > y, x, 2.0),
        "masked_fill": x.masked_fill(~(y > 0) | (x == 1) & (y != 1), -math.inf),
        "nan_to_num": x.nan_to_num(),
        "nan_to_num given": x.nan_to_num(1, 2, 3),
        "isnan": x.isnan(),
        "isfinite": x.isfinite(),
        "bool": x.bool(),
        "no fused rounding": (x * 1.1 * x - x * 1.1 * x).sqrt(),
    }


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_formulas_on_ordinary_and_special_values(dtype):
    values = torch.cat([torch.tensor(SPECIAL), 3 * draw(0, 30)[0]]).to(dtype)
    given = [grid.flatten() for grid in torch.meshgrid(values, values, indexing="ij")]
    assert_as_torch(formulas, [torch.ones_like(tensor) for tensor in given], given)


def test_logarithms_keep_their_relative_precision():
    x = torch.cat([torch.logspace(-44, 38, 5000), torch.linspace(0.5, 2, 5000)])
    _, plan = planned(lambda x: [x.log(), x.log1p(), (-x).log1p()], [x])
    for result, expected in zip(plan([x]), [x.log(), x.log1p(), (-x).log1p()], strict=True):
        torch.testing.assert_close(result, expected, rtol=5e-7, atol=1e-44, equal_nan=True)


def views_and_types(x, row, number):
    shifted = x.clone()
    shifted[1:3] = shifted[3:5] * 2
    shifted[:, 0] += number
    shifted[0].addcmul_(shifted[1], row)
    square = x[:, :5] * 1
    before = square + 1
    square.mul_(2)
    count = (x * 9).long()
    return {
        "transposed": x.t() * row[:, None] + x.t().contiguous(),
        "sliced": x[::2, 1::3] - x[1:4, :4],
        "expanded": row.expand(2, 5, 11) + x,
        "written in parts": shifted,
        "read across": square + square.t() + before,
        "0-dim": number.exp() * number.double(),
        "0-dim double": x * number.double(),
        "double": x.double() + row,
        "in place with a double": (x + 1e6).sub_(x.double() + 1e6 + 0.01),
        "long": count,
        "long division": count / 7,
        "long against a float": count > 1.5,
        "bool times float": (x > 0) * row,
        "bytes": (x > 0).to(torch.uint8) / 255,
        "constant": torch.tensor([1.0, 2.0]).add_(number),
        "filled": torch.full((2, 3), 7) + torch.zeros(3) + x.new_ones(()),
        "cat": torch.cat([x, row[None], x.t()[:2, :1].expand(2, 11)], dim=-2),
        "stack": torch.stack([row, x[2]], dim=-1),
        "slice backward": gradient(lambda x: x[:, -4:-1], x, x[:, :3]),
        "select backward": gradient(lambda x: x[-2], x, row),
        "argument": x,
    }


def test_views_and_types():
    shapes = (5, 11), 11, ()
    assert_as_torch(views_and_types, draw(0, *shapes), draw(1, *shapes))


def test_what_loops_would_get_wrong_is_left_to_torch():
    def awkward(x):
        overlapping = x.clone()
        overlapping[:, 1:] += overlapping[:, :-1]
        return {
            "overlapping": overlapping,
            "empty": x[:0] * 2,
            "sum of nothing": x[:0].sum(0),
            "bytes": x.abs().mul(200).to(torch.uint8) == 300,
            "large": torch.full((2,), 2**60 + 1),
            "0-dim": x[0, 0].log_softmax(0),
            "half": x.bfloat16(),
            "long sum": x[0, :1].abs().expand(2**25).sum(),
        }

    assert_as_torch(awkward, draw(0, (3, 40)), draw(1, (3, 40)), in_torch=8)


def reductions(x, weight):
    results = {}
    for dims in [(0,), (-1,), (0, 2), (0, 1, 2)]:
        results[f"sum {dims}"] = x.sum(dims)
        results[f"mean {dims}"] = x.transpose(0, 1).mean(dims, keepdim=True)
        results[f"amax {dims}"] = x.amax(dims)
        results[f"norm {dims}"] = torch.linalg.vector_norm(x[:, ::2], dim=dims)
    for dim in (1, -1):
        results[f"softmax {dim}"] = x.softmax(dim)
        results[f"log_softmax {dim}"] = x.log_softmax(dim)
        results[f"back {dim}"] = gradient(lambda x, dim=dim: x.log_softmax(dim), x, x.tanh())
        results[f"softmax back {dim}"] = gradient(lambda x, dim=dim: x.softmax(dim), x, x.tanh())
    leaves = [tensor.detach().requires_grad_() for tensor in (x, weight, weight * 2)]
    normed = F.layer_norm(leaves[0], (19,), *leaves[1:])
    results |= dict(enumerate(torch.autograd.grad(normed, leaves, x.tanh())))
    return results | {
        "layer_norm": normed.detach(),
        "amin": x.amin(1),
        "one": x[0, 0, 1].sum(),
        "std": torch.stack(torch.std_mean(x[1])),
        "mv": x[0] @ weight,
        "mse": F.mse_loss(x[0], x[1]),
        "mse backward": gradient(lambda x: F.mse_loss(x, weight), x[0, 0], weight[0]),
    }


@pytest.mark.parametrize("special", [0.0, math.nan, -math.inf])
def test_reductions(special):
    shapes = (3, 7, 19), 19
    given = draw(1, *shapes)
    given[0][2, 4, 5] = special
    assert_as_torch(reductions, draw(0, *shapes), given, tolerance=2e-5)


def products(a, b):
    results = {}
    sizes = [(1, 1, 1), (7, 3, 5), (6, 257, 16), (13, 600, 17), (5, 256, 33), (25, 31, 130)]
    sizes += [(300, 70, 1), (1, 300, 70), (70, 1, 300), (64, 64, 64), (40, 300, 6)]
    for rows, depth, columns in sizes:
        for left in (a[:rows, :depth], a[:depth, :rows].t()):
            for right in (b[:depth, :columns], b[:columns, :depth].t()):
                results[rows, depth, columns, left.stride(), right.stride()] = left @ right
    batch = a[:12, :9].view(3, 4, 9)
    return results | {
        "linear": F.linear(a[:9, :20:2], b[:70:2, :20:2], b[0, :35]),
        "batch": torch.baddbmm(b[0, :5], batch, b[:9, :5].expand(3, 9, 5)),
    }


@pytest.mark.parametrize("processor", [None, "x86-64-v3", "x86-64"])
def test_products_of_odd_sizes(processor, monkeypatch, request):
    if processor:
        if not torch.cpu.get_capabilities().get("avx2"):
            pytest.skip("needs AVX2")
        monkeypatch.setattr(library, "_processor_flags", lambda: [f"-march={processor}"])
        monkeypatch.setattr(library, "_loops", {})
        library._kernels.cache_clear()
        request.addfinalizer(library._kernels.cache_clear)
        values = torch.tensor([*SPECIAL, 0.3, -2.5])
        assert_as_torch(lambda x: {0: x.exp(), 1: x.tanh(), 2: x.log()}, [values], [values])
    shapes = (600, 600), (600, 600)
    assert_as_torch(products, draw(0, *shapes), draw(1, *shapes), tolerance=2e-4)


def test_threads_change_no_bit():
    def network(x, weight):
        hidden = F.layer_norm(x @ weight, (301,)).tanh()
        return [hidden, hidden.sum(0), hidden.sum(1), hidden.sum(), hidden * 1e-30 * 1e-10]

    given = draw(0, (333, 270), (270, 301))
    one, two = (planned(network, given, threads)[1] for threads in (1, 2))
    two(given)  # the second thread starts with other flags than it will need
    with denormals_flushed():
        for alone, shared in zip(one(given), two(given), strict=True):
            assert torch.equal(alone.view(torch.int32), shared.view(torch.int32))


def test_a_check_still_raises():
    def checked(x):
        torch._assert_async(x.amin() > 0)
        return x * 2

    compiled = CompiledFunction(checked, nn.Module(), enabled=True)
    for _ in range(3):
        compiled(torch.ones(3))
    assert compiled.enabled
    with pytest.raises(RuntimeError, match="nonzero"):
        compiled(torch.zeros(3))
