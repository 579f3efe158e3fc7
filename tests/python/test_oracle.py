"""With a fault planted in the device's result, the oracle fails."""

import math

import pytest
import torch

from operands import FLOATS, cases
from oracle import check

X = torch.linspace(1, 2, 6)


def planted(function, fault):
    return lambda *args: function(*args) if args[0].is_cpu else fault(function(*args))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("size", [1e-4, 1, 1e3])
@pytest.mark.parametrize("factor", [0, 1.05])
def test_a_wrong_result_fails_at_any_size(dtype, size, factor):
    operands = (X * size).to(dtype), X.to(dtype)
    check(torch.mul, *operands)
    with pytest.raises(AssertionError, match="not close"):
        check(planted(torch.mul, lambda y: y * factor), *operands)


@pytest.mark.parametrize("size", [1e-20, 1])
def test_a_result_that_cancels_may_keep_the_rounding_of_its_inputs(size):
    check(planted(torch.sub, lambda y: y + 1e-7 * size), X * size, X * size)
    with pytest.raises(AssertionError, match="not close"):
        check(planted(torch.sub, lambda y: y + 2e-6 * size), X * size, X * size)


def test_large_inputs_excuse_nothing():
    with pytest.raises(AssertionError, match="not close"):
        check(planted(torch.reciprocal, torch.zeros_like), X * 1e5)


@cases(
    {
        "NaN for infinity": lambda y: y.masked_fill(y.isinf(), math.nan),
        "infinity for NaN": lambda y: y.masked_fill(y.isnan(), math.inf),
        "the other infinity": lambda y: torch.where(y.isinf(), -y, y),
        "zero for NaN": lambda y: y.masked_fill(y.isnan(), 0),
        "dtype": lambda y: y.double(),
        "shape": lambda y: y[None],
        "strides": lambda y: torch.stack([y, y], 1)[:, 0],
    },
    "fault",
)
def test_special_values_and_geometry_must_agree(fault):
    x = torch.tensor([0.0, -1.0, 2.0])
    with pytest.raises(AssertionError, match=r"not close|do not match|==") as raised:
        check(planted(torch.log, fault), x)
    assert raised.traceback[2].name == "assert_same"


def test_exact_numerics_tells_the_zeros_apart():
    with pytest.raises(AssertionError, match="bits differ"):
        check(planted(torch.sub, torch.neg), X, X, numerics="exact")


def test_a_library_call_is_not_taken_for_generated_code():
    with pytest.raises(AssertionError, match="lgamma"):
        check(lambda x: x.lgamma() + 1, X)
