"""Beside a 16-bit tensor, a number or a 0-dim tensor is rounded just where eager rounds it."""

import functools

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from operands import cases
from oracle import assert_generated, check, moved

aten = torch.ops.aten
HALVES = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
NUMBERS = 0.3, 0.7, 0.9
SIDE = 32


def written(operator):
    """The operator's effect on a copy of its first operand."""

    def call(x, *rest, **settings):
        operator(x := x.clone(), *rest, **settings)
        return x

    return call


def on_lists(operator, x, *rest, **settings):
    results = operator([x := x.clone()], *rest, **settings)
    return x if results is None else results[0]


def rows(x):
    return torch.arange(SIDE, device=x.device)


def identity(x):
    return (rows(x)[:, None] == rows(x)).to(x.dtype)


def zero_dim(number, device):
    return torch.tensor(number).to(device)


# Each takes two square matrices and the number.
NUMBER_FORMS = {
    "add": lambda x, y, s: (x + s, written(aten.add_)(x, s), torch.add(x, s, out=y.clone())),
    "sub": lambda x, y, s: (x - s, s - x, written(aten.sub_)(x, s), torch.sub(x, s, out=y.clone())),
    "alpha": lambda x, y, s: (x.add(y, alpha=s), x.sub(y, alpha=s), torch.rsub(x, y, alpha=s)),
    "mul": lambda x, y, s: (x * s, torch.mul(s, x), x.clone().mul_(s), aten.mul_.Scalar(x + 0, s)),
    "div": lambda x, y, s: (x / s, s / x, torch.div(s, x), x.clone().div_(s)),
    "quotient": lambda x, y, s: (x * 64 // s, (x * 64).div(s, rounding_mode="trunc")),
    "remainder": lambda x, y, s: (x.fmod(s), x % s, s % x),
    "pow": lambda x, y, s: (x.abs() ** s, s**x),
    "xlogy": lambda x, y, s: (torch.xlogy(x, s), torch.xlogy(s, x)),
    "addc": lambda x, y, s: (x.addcmul(y, y, value=s), x.addcdiv(x, y, value=s)),
    "lerp": lambda x, y, s: (x.lerp(y, s), x.clone().lerp_(y, s)),
    "compare": lambda x, y, s: (x == s, x < s, x > s, x.clamp(-s, s), F.hardtanh(x, -s, s)),
    "threshold": lambda x, y, s: (F.threshold(x, s, 9), aten.threshold_backward(y, x, s)),
    "hardtanh": lambda x, y, s: (aten.hardtanh_backward(y, x, -s, s),),
    "leaky_relu": lambda x, y, s: (F.leaky_relu(x, s), aten.leaky_relu_backward(y, x, s, False)),
    "hardshrink": lambda x, y, s: (F.hardshrink(x, s), aten.hardshrink_backward(y, x, s)),
    "softshrink": lambda x, y, s: (F.softshrink(x, s), aten.softshrink_backward(y, x, s)),
    "elu": lambda x, y, s: (aten.elu(x, s, s, s), aten.elu_backward(y, s, s, s, False, x)),
    "softplus": lambda x, y, s: (F.softplus(x, s), F.softplus(x, 1, s)),
    "softplus_backward": lambda x, y, s: (aten.softplus_backward(y, x, s, s),),
    "dropout": lambda x, y, s: (aten.native_dropout_backward(x, y > 0, s),),
    "logit": lambda x, y, s: (x.logit(s / 2), aten.logit_backward(y, x, s / 2)),
    "smooth_l1": lambda x, y, s: (
        aten.smooth_l1_loss(x, y * 0, 0, s),
        aten.smooth_l1_loss_backward(y, x, y * 0, 0, s),
    ),
    "huber": lambda x, y, s: (
        aten.huber_loss(x, y * 0, 0, s),
        aten.huber_loss_backward(y, x, y * 0, 0, s),
    ),
    "index_add": lambda x, y, s: (x.index_add(0, rows(x), y, alpha=s),),
    "scatter": lambda x, y, s: (x.scatter(0, rows(x)[None], s, reduce="add"),),
    "addmm": lambda x, y, s: (
        x.addmm(y, identity(x), alpha=s, beta=s),
        x[None].baddbmm(y[None], identity(x)[None], alpha=s, beta=s),
        x.addbmm(y[None], identity(x)[None], alpha=s, beta=s),
    ),
    "addmv": lambda x, y, s: (
        x[0].addmv(y, y[0], alpha=s, beta=s),
        x.addr(*y[:2], alpha=s, beta=s),
    ),
    "foreach": lambda x, y, s: [
        on_lists(getattr(torch, f"_foreach_{name}"), x, number)
        for name in ("add", "add_", "sub_", "mul", "mul_", "div_")
        for number in (s, [s])
    ],
    "foreach_of_lists": lambda x, y, s: (
        on_lists(torch._foreach_add_, x, [y], alpha=s),
        on_lists(torch._foreach_lerp_, x, [y], s),
        on_lists(torch._foreach_addcmul_, x, [y], [y], s),
        on_lists(torch._foreach_mul_, x, zero_dim(s, x.device)),
    ),
    "zero_dim": lambda x, y, s: [
        operator(*operands)
        for operator in (torch.add, torch.mul, torch.div, torch.fmod)
        for device in ("cpu", x.device)
        for operands in ((x, zero_dim(s, device)), (zero_dim(s, device), x))
    ],
    "zero_dim_third": lambda x, y, s: [
        operator(x, y, zero_dim(s, x.device)) for operator in (torch.lerp, torch.addcmul)
    ],
    "dtype": lambda x, y, s: [
        operator(torch.stack([x.float(), x.float() * 0 + s]), 0, dtype=x.dtype)
        for operator in (torch.sum, torch.mean, torch.prod, torch.cumsum)
    ],
}


def are_equal(a, b):
    return bool(((a == b) | (a.isnan() & b.isnan())).all())


@HALVES
@cases(NUMBER_FORMS)
def test_rounding_the_number_first_matters_just_where_it_does_in_eager(function, dtype):
    def matters(device, x, y, number):
        rounded = torch.tensor(number).to(dtype).item()
        results = [function(*moved((x, y), device), s) for s in (number, rounded)]
        return [not are_equal(a.cpu(), b.cpu()) for a, b in zip(*results, strict=True)]

    x, y = torch.randn(2, SIDE, SIDE).to(dtype)
    # The number itself is where a threshold shows.
    x[:3, :4] = torch.tensor([[s, -s, s / 2, 1 - s / 2] for s in NUMBERS])
    for number in NUMBERS:
        with torch_wick.options(compile="always"):
            assert matters("wick", x, y, number) == matters("cpu", x, y, number)
    assert_generated()


@HALVES
@pytest.mark.parametrize("numerics", ["fast", "exact"])
@pytest.mark.parametrize("name", ["add", "sub", "mul", "foreach"])
def test_a_number_cancels_or_scales_as_in_eager(name, numerics, dtype):
    x = torch.full((SIDE, SIDE), 0.3, dtype=dtype)
    for number in (0.3, -0.3):
        function = functools.partial(NUMBER_FORMS[name], s=number)
        check(function, x, x, numerics=numerics, generated=numerics == "fast")


@HALVES
def test_a_number_beyond_the_precision_or_range_of_the_tensor(dtype):
    check(lambda x: (x - 2049, x + 7e4, x * 1e5), torch.tensor([2048, -6e4, 1e-3], dtype=dtype))
    check(lambda x: x.logit(1e-6), torch.tensor([0.25, 1], dtype=dtype))
