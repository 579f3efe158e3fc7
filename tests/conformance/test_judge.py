"""With a fault planted in the device's result, the conformance judge fails."""

import math

import pytest
import torch

from judge import Judge

X = torch.linspace(1, 2, 6)


def judge(function, fault, x=X, excluded=("exact",)):
    def call(device, x):
        return fault(function(x)) if device == "wick" else function(x)

    with Judge(excluded) as judged:
        judged.compare("plain", "planted", call, x)


def with_first(number):
    return lambda x: torch.cat([x.new_tensor([number]), x[1:]])


def cancelled(x):
    """Eager's float32 result is wrong by about 4e-3."""
    return (x + 1e5) - 1e5


@pytest.mark.parametrize("function", [torch.exp, cancelled])
@pytest.mark.parametrize("right", [math.inf, -math.inf, math.nan, 1.0])
@pytest.mark.parametrize("planted", [math.inf, -math.inf, math.nan, 1.0])
def test_no_special_value_stands_for_another(function, right, planted):
    def spoiled(x):
        return with_first(right)(function(x))

    if str(planted) == str(right):
        judge(spoiled, with_first(planted))
        return
    with pytest.raises(AssertionError, match="not close"):
        judge(spoiled, with_first(planted))


def test_an_overflow_excuses_no_other_element():
    x = torch.tensor([100.0, 1.0, 2.0])
    with pytest.raises(AssertionError, match="not close"):
        judge(torch.exp, lambda y: y * 2, x)


@pytest.mark.parametrize("fault", [torch.zeros_like, lambda y: y * 1.001])
def test_a_small_result_is_judged_too(fault):
    with pytest.raises(AssertionError, match="not close"):
        judge(torch.sin, fault, X * 1e-9)


def test_an_ill_conditioned_result_may_be_about_as_wrong_as_eagers():
    judge(cancelled, lambda y: y + 1e-3)
    with pytest.raises(AssertionError, match="not close"):
        judge(cancelled, lambda y: y + 0.1)


@pytest.mark.parametrize(
    "fault",
    [
        lambda y: y.double(),
        lambda y: y[None],
        lambda y: y.repeat_interleave(2)[::2],
        lambda y: torch.cat([y, y])[6:],
        lambda y: y[torch.tensor([9])],
    ],
)
def test_another_geometry_or_an_error_is_a_difference(fault):
    with pytest.raises(AssertionError, match="plain, fast, planted"):
        judge(torch.exp, fault)


def test_one_bit_is_a_difference_in_exact_numerics():
    with pytest.raises(AssertionError, match=r"plain, exact, planted.*bits differ"):
        judge(torch.exp, lambda y: y.nextafter(y * 2), excluded=())


def test_a_missing_error_is_a_difference():
    with pytest.raises(AssertionError, match="None for IndexError"):
        judge(lambda x: x[9] if x.is_cpu else x, lambda y: y)
