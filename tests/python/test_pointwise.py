import operator

import pytest
import torch
import torch.nn.functional as F

from operands import (
    LARGE,
    SMALL,
    SPECIAL,
    cases,
    channels_last,
    check_dtypes,
    check_fails,
    check_gradients,
    check_or_fails,
    scattered,
    values,
)
from oracle import check, with_gradients


def named(module, names):
    return {name: getattr(module, name) for name in names.split()}


UNARY = {
    **named(torch, "neg abs sign sgn signbit floor ceil trunc round frac isnan isinf isposinf"),
    **named(torch, "isneginf logical_not exp exp2 expm1 sin cos atan sinh cosh tanh asinh erf"),
    **named(torch, "erfc sigmoid relu sinc"),
    **named(F, "silu gelu elu selu celu softplus mish logsigmoid hardsigmoid hardswish hardtanh"),
    **named(F, "leaky_relu relu6 rrelu hardshrink softshrink"),
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "threshold": lambda x: F.threshold(x, 1, 2),
    "clamp": lambda x: x.clamp(0, 2),
    "square": lambda x: x**2,
    "power_of": lambda x: 2**x,
    "nan_to_num": lambda x: x.nan_to_num(1, 2, 3),
    "round_tenths": lambda x: x.round(decimals=1),
    "round_tens": lambda x: (x * 8).round(decimals=-1),
}
# Tested away from their poles, where a last bit of the input decides the result.
ON_FRACTIONS = {
    **named(torch, "reciprocal sqrt rsqrt log log2 log10 log1p tan asin acos atanh erfinv"),
    "acosh": lambda x: (x + 1).acosh(),
    "logit": torch.logit,
    "logit_eps": lambda x: x.logit(0.3),
}
BINARY = {
    **named(torch, "add sub mul rsub maximum minimum fmax fmin copysign atan2 hypot heaviside"),
    **named(torch, "logaddexp logaddexp2 eq ne lt le gt ge logical_and logical_or logical_xor"),
    "add_alpha": lambda a, b: a.add(b, alpha=3),
    "addcmul": lambda a, b: a.addcmul(a, b, value=2),
    "lerp": lambda a, b: a.lerp(b, 0.75),
    "where": lambda a, b: torch.where(a > b, a, b),
    "masked_fill": lambda a, b: a.masked_fill(b > 0, 1) * b,
    "clamp": lambda a, b: a.clamp(min=b),
}
DIVISIONS = {
    **named(torch, "div fmod remainder floor_divide xlogy"),
    "trunc": lambda a, b: a.div(b, rounding_mode="trunc"),
    "addcdiv": lambda a, b: a.addcdiv(a, b, value=2),
    "pow": lambda a, b: b**a,
}
BITWISE = {
    **named(operator, "and_ or_ xor lshift rshift ilshift irshift"),
    "invert": lambda a, b: ~a & 3 | b,
}
SOME_DTYPES = [torch.float64, torch.bfloat16, torch.int32, torch.bool]


def special_pairs():
    return torch.cartesian_prod(torch.tensor(SPECIAL), torch.tensor(SPECIAL)).T.contiguous()


@cases(UNARY)
def test_unary(function):
    check_gradients(function, values(*LARGE))
    # With gaps, as oneDNN takes a contiguous `gelu` and gives NaN for infinity.
    check(function, torch.tensor(SPECIAL).repeat_interleave(8)[::2])
    for dtype in SOME_DTYPES:
        check_or_fails(function, values(37, dtype=dtype))


@cases(ON_FRACTIONS)
def test_unary_on_fractions(function):
    check_gradients(function, torch.rand(LARGE) * 0.8 + 0.1)
    check(function, torch.tensor(SPECIAL * 4))
    for dtype in SOME_DTYPES:
        check_or_fails(function, (torch.rand(37) * 0.8 + 0.1).to(dtype))


@cases(BINARY)
def test_binary(function):
    if function is not torch.heaviside:
        check_gradients(function, channels_last(*LARGE), values(LARGE[-1]))
    check(function, *special_pairs())
    for dtype in SOME_DTYPES:
        check_or_fails(function, values(37, dtype=dtype), values(37, dtype=dtype))


@cases(DIVISIONS)
def test_division(function):
    check(function, scattered(*SMALL), torch.rand(SMALL[-1]) + 1)
    check(function, *special_pairs())
    for dtype in (torch.float64, torch.int32, torch.uint8):
        check_or_fails(function, values(37, dtype=dtype), torch.randint(1, 5, (37,)).to(dtype))


@cases(BITWISE)
def test_bitwise(function):
    check_dtypes(function, (37,), (37,))


@pytest.mark.parametrize("other", [2, 2.5, torch.tensor(2.5), torch.ones(37, dtype=torch.int16)])
def test_promotion(other):
    for dtype in (torch.float16, torch.uint8, torch.bool):
        check(lambda a, b: (a + b, a < b, a / b), values(37, dtype=dtype), other)


def test_activations_with_a_channel_axis():
    check_gradients(F.prelu, channels_last(*LARGE), values(LARGE[1]))
    check_gradients(lambda x: F.glu(x, 0), values(*SMALL))


def test_hypot_keeps_its_range():
    for scale in (1e-30, 1e30):
        check(lambda a, b, s=scale: torch.hypot(a * s, b * s) / s, values(37), values(37))


def test_integer_division_by_zero():
    check_fails(torch.remainder, torch.arange(5), torch.arange(5))


@pytest.mark.parametrize("invert", [False, True])
def test_isin_a_small_set(invert):
    check(
        torch.isin, torch.randint(9, (37, 43)).t(), torch.tensor([[2.0, 7.0, 3.5]]), invert=invert
    )


def test_hardsigmoids_slope_in_doubles_is_eagers():
    check(with_gradients(F.hardsigmoid), torch.randn(50, dtype=torch.float64, requires_grad=True))
