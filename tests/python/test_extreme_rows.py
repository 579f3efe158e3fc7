"""Norms of rows that are constant, or whose squares overflow."""

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from operands import FLOATS, cases
from oracle import assert_generated, assert_same, check, moved, with_gradients

CHANNELS = 16
# Eager treats rows differently that are, or are not, whole vectors.
SIDES = pytest.mark.parametrize("side", [5, 8])


def affine(x):
    steps = torch.arange(CHANNELS, device=x.device)
    return (1 + steps / 8).to(x.dtype), (steps / 4).to(x.dtype)


NORMS = {
    "layer": lambda x: F.layer_norm(x, x.shape[2:]),
    "short layer": lambda x: F.layer_norm(x, x.shape[3:]),
    "group": lambda x: F.group_norm(x, CHANNELS // 2),
    "affine group": lambda x: F.group_norm(x, CHANNELS // 2, *affine(x)),
    "instance": F.instance_norm,
    "batch": lambda x: F.batch_norm(x, None, None, training=True),
    "rms": lambda x: F.rms_norm(x, x.shape[2:]),
    "var": lambda x: x.var((2, 3)),
    "std": lambda x: x.std((2, 3)),
    "vector": lambda x: torch.linalg.vector_norm(x, dim=(2, 3)),
}


def constant(number, side, dtype=torch.float32):
    return torch.full((3, CHANNELS, side, side), number, dtype=dtype)


def on_device(function, x):
    with torch_wick.options(compile="always"):
        result = function(moved(x, "wick"))
        torch_wick.sync()
    assert_generated()
    return result


@SIDES
@cases(NORMS)
def test_a_constant_row_gives_what_eager_gives(function, side):
    for number in (0.1, 1234.567, -7654321.0, 3.3e9, 1e17, 1e25):
        x = constant(number, side)
        # With no allowance for the inputs, a zero must be a zero.
        assert_same(on_device(function, x), function(x))


@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
@pytest.mark.parametrize("name", ["layer", "group", "affine group", "batch", "var"])
def test_a_constant_row_of_another_dtype(name, dtype):
    # Eager sums a channel of doubles with rounding, and then gives that rounding, magnified.
    is_noise = (name, dtype) == ("batch", torch.float64)
    for number in (1234.5, 3e4) if is_noise else (0.1, 1234.567, torch.finfo(dtype).max ** 0.45):
        x = constant(number, 5, dtype)
        assert_same(on_device(NORMS[name], x), NORMS[name](x))


def test_a_constant_group_of_a_channels_last_input_gives_zeros():
    """Eager's is rounding, magnified."""
    x = constant(98765.43, 5).contiguous(memory_format=torch.channels_last)
    assert not on_device(NORMS["group"], x).any()


@pytest.mark.parametrize("name", ["layer", "group", "instance", "batch"])
def test_the_gradient_of_a_constant_row(name):
    """Far larger rows leave eager's gradient to cancellation, but not ours."""
    slopes = with_gradients(NORMS[name])
    want = slopes(constant(0.0, 5).requires_grad_())[1]
    for number in (0.1, 1234.567, 3.3e9):
        assert_same(on_device(slopes, constant(number, 5).requires_grad_())[1], want)


@SIDES
@cases(NORMS)
def test_overflow_is_nan_where_it_is_in_eager(function, side):
    x = torch.randn(3, CHANNELS, side, side) * 1e25
    check(with_gradients(function), x.requires_grad_())


@pytest.mark.parametrize(("dtype", "size"), [(torch.bfloat16, 1e25), (torch.float64, 1e200)])
@pytest.mark.parametrize("length", [3, 12, 24, 64, 101])
def test_overflow_in_other_dtypes(dtype, size, length):
    check(lambda x: F.layer_norm(x, [length]), torch.randn(3, length, dtype=dtype) * size)


def test_overflow_of_a_channels_last_group():
    x = torch.randn(3, CHANNELS, 5, 5).contiguous(memory_format=torch.channels_last) * 1e25
    check(NORMS["group"], x)
