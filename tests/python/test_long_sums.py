"""A long sum or product is about as near the truth as eager's is."""

import pytest
import torch
import torch.nn.functional as F

from oracle import assert_generated, check

pytestmark = pytest.mark.usefixtures("always")

# Eager's error can be nil by luck. This is a few dozen roundings.
SMALLEST_ERROR = 4e-6


def positive(*shape):
    """Nothing cancels, so the total soon dwarfs each term."""
    return torch.rand(shape) * 0.1 + 0.5


def attend(query, key, value):
    return F.scaled_dot_product_attention(query, key, value)


def attention_gradients(query, key, value):
    operands = [each.requires_grad_() for each in (query, key, value)]
    return torch.autograd.grad(attend(*operands).square().sum(), operands)[2]


def weight_gradient(x, upstream, groups=1):
    shape = upstream.shape[1], x.shape[1] // groups, 3, 3
    return torch.nn.grad.conv2d_weight(x, shape, upstream, groups=groups)


LONG = 1 << 20
SUMS = {
    "gram matrix": (lambda x: x.t() @ x, [(LONG, 2)]),
    "one row": (torch.mm, [(1, LONG), (LONG, 3)]),
    "many rows": (F.linear, [(20, LONG // 4), (24, LONG // 4)]),
    "batched": (torch.bmm, [(2, 9, LONG // 4), (2, LONG // 4, 5)]),
    "convolution": (F.conv1d, [(1, 4, LONG // 4 + 8), (3, 4, LONG // 4)]),
    "weight gradient": (weight_gradient, [(1, 2, 1026, 1026), (1, 2, 1024, 1024)]),
    "winograd gradient": (weight_gradient, [(1, 32, 386, 386), (1, 32, 384, 384)]),
    "depthwise gradient": (
        lambda x, upstream: weight_gradient(x, upstream, 2),
        [(1, 2, 1026, 1026), (1, 2, 1024, 1024)],
    ),
    "many keys": (attend, [(1, 1, 16, 8), (1, 1, LONG // 2, 8), (1, 1, LONG // 2, 8)]),
    "one query": (attend, [(1, 1, 1, 8), (1, 1, LONG // 2, 8), (1, 1, LONG // 2, 8)]),
    "many queries": (attention_gradients, [(1, 1, LONG // 8, 8), (1, 1, 9, 8), (1, 1, 9, 8)]),
    "cumsum": (lambda x: x.cumsum(0), [(LONG, 2)]),
    "cumprod": (lambda x: (x.gt(0.55) * 2**-16 + (1 - 2**-17)).to(x).cumprod(0), [(LONG,)]),
}


@pytest.mark.parametrize("name", SUMS)
def test_the_error_is_like_eagers(name):
    function, shapes = SUMS[name]
    operands = [positive(*shape) for shape in shapes]
    truth = function(*(each.double() for each in operands))

    def error(device):
        result = function(*(each.to(device, copy=True) for each in operands))
        return ((result.cpu() - truth).abs().max() / truth.abs().max()).item()

    assert error("wick") <= max(2 * error("cpu"), SMALLEST_ERROR)
    assert_generated()


@pytest.mark.parametrize("axes", [(0,), (0, 1), (0, 2), (0, 1, 2)])
def test_a_long_sum_of_doubles(axes):
    x = torch.full((LONG + 1, 3, 3), 0.1, dtype=torch.float64)
    sums = x.to("wick")[..., :2].sum(axes).cpu()
    terms = x[..., :2].numel() // sums.numel()
    assert (sums / (0.1 * terms) - 1).abs().max() < 1e-13
    assert_generated()


def test_more_ones_than_a_float_can_count_one_by_one():
    x = torch.ones(1 << 25, 2, device="wick")
    assert (x.t() @ x).tolist() == [[1 << 25] * 2] * 2
    assert_generated()


@pytest.mark.parametrize(
    ("scan", "values"), [(torch.cumprod, [1e30, 1e30, 1e-30]), (torch.cumsum, [3e38, 3e38, -3e38])]
)
def test_a_scan_comes_back_from_overflow(scan, values):
    check(scan, torch.tensor(values), 0)
