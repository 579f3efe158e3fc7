"""Where users rely on exact zeros or on causality, each result comes from its own window alone."""

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from compiling import compiled
from oracle import assert_generated, assert_same, check
from processes import run

pytestmark = pytest.mark.usefixtures("always")


def whole_numbers(*shape, low=-3, high=4):
    """Their sums are exact in any order, but not through Winograd's transforms."""
    return torch.randint(low, high, shape).float()


def without_a_tap(*shape):
    weight = whole_numbers(*shape)
    weight.flatten(2)[..., -2] = 0
    return weight


WEIGHTS = {
    "positive": lambda *shape: whole_numbers(*shape, low=0),
    "negative": lambda *shape: whole_numbers(*shape, high=1),
    "masked": without_a_tap,
}
# The input's and the weight's shape, and the stride.
LAYERS = {
    "3x3": ((2, 64, 24, 24), (64, 64, 3, 3), 1),
    "deep 3x3": ((1, 256, 13, 14), (256, 256, 3, 3), 1),
    "5x5": ((2, 45, 21, 23), (70, 45, 5, 5), 1),
    "1x7": ((3, 100, 17, 20), (130, 100, 1, 7), 1),
    "strided": ((3, 100, 34, 39), (130, 100, 4, 4), 2),
    "volume": ((1, 32, 4, 12, 12), (48, 32, 3, 3, 3), 1),
}


def convolve(x, weight, stride):
    space = x.dim() - 2
    padding = [taps // 2 for taps in weight.shape[2:]]
    return torch.convolution(
        x, weight, None, [stride] * space, padding, [1] * space, False, [0] * space, 1
    )


def is_exact(x, weight, stride, function=convolve):
    got = function(x.to("wick"), weight.to("wick"), stride).cpu()
    want = convolve(x, weight, stride)
    assert_same(got, want)
    assert_generated()
    return torch.equal(got, want)


@pytest.mark.parametrize("is_computed", [False, True])
@pytest.mark.parametrize("layer", LAYERS)
def test_weights_decide_at_each_run(layer, is_computed):
    x, weight, stride = LAYERS[layer]

    def function(x, weight, stride):
        return convolve(x, weight * 1.0 if is_computed else weight, stride)

    for make in WEIGHTS.values():
        assert is_exact(whole_numbers(*x), make(*weight), stride, function)
    assert torch_wick.metrics()["compiles"] <= 1


def test_other_weights_do_get_winograd_unless_the_option_forbids_it():
    x, weight, stride = LAYERS["3x3"]
    operands = whole_numbers(*x), whole_numbers(*weight), stride
    assert not is_exact(*operands)
    with torch_wick.options(convolution="direct"):
        assert is_exact(*operands)
    assert not is_exact(*operands)


def test_a_weight_that_is_overwritten_decides_again():
    x, shape, stride = LAYERS["3x3"]
    x, weight = whole_numbers(*x), torch.empty(shape, device="wick")
    for values, exact in [(whole_numbers(*shape), False), (torch.ones(shape), True)] * 2:
        weight.copy_(values)
        got = convolve(x.to("wick"), weight, stride).cpu()
        assert torch.equal(got, convolve(x, values, stride)) == exact


@pytest.mark.parametrize("weights", WEIGHTS)
def test_the_inputs_gradient_is_direct_too(weights):
    x, weight, _ = LAYERS["3x3"]
    upstream, weight = whole_numbers(*x), WEIGHTS[weights](*weight)
    got = torch.nn.grad.conv2d_input(x, weight.to("wick"), upstream.to("wick"), padding=1)
    assert torch.equal(got.cpu(), torch.nn.grad.conv2d_input(x, weight, upstream, padding=1))


@pytest.mark.parametrize("spare", [(), (1,)])
def test_a_sequence_is_direct(spare):
    assert is_exact(whole_numbers(3, 100, *spare, 301), whole_numbers(130, 100, *spare, 5), 1)


def test_the_option_covers_both_gradients():
    x, weight, stride = LAYERS["3x3"]
    operands = whole_numbers(*x).requires_grad_(), whole_numbers(*weight).requires_grad_()

    def both_ways(x, weight):
        y = convolve(x, weight, stride)
        return y, torch.autograd.grad(y, [x, weight], y.detach().sign())

    with torch_wick.options(convolution="direct"):
        got = both_ways(*(each.to("wick") for each in operands))
    assert_same(got, both_ways(*operands), exact=True)
    assert_generated()


def test_the_option_keeps_a_nan_within_its_group():
    x, weight = torch.randn(1, 8, 9, 9), torch.randn(8, 2, 3, 3)
    x[0, 0, 4, 4] = torch.nan
    with torch_wick.options(convolution="direct"):
        check(lambda x, weight: F.conv2d(x, weight, groups=4), x, weight)


def test_the_option_reaches_torch_compile():
    x, weight, stride = LAYERS["3x3"]
    operands = whole_numbers(*x), whole_numbers(*weight), stride
    want = convolve(*operands)
    assert torch.equal(compiled(convolve, convolution="direct")(*operands), want)
    torch.compiler.reset()
    follows_the_thread = compiled(convolve)
    assert not torch.equal(follows_the_thread(*operands), want)
    with torch_wick.options(convolution="direct"):
        assert torch.equal(follows_the_thread(*operands), want)


def test_the_environment_sets_the_option():
    code = """
        import torch, torch_wick
        x, w = (torch.randint(-3, 4, s).float() for s in [(2, 64, 24, 24), (64, 64, 3, 3)])
        got = torch.conv2d(x.to("wick"), w.to("wick")).cpu()
        print(torch.equal(got, torch.conv2d(x, w)), torch_wick.metrics()["kernel_launches"] > 0)
    """
    assert run(code, WICK_CONVOLUTION="direct", WICK_COMPILE="always")[0] == "True True"
