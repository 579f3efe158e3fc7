"""What must share a pass over memory."""

import math

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import torch_wick
from oracle import assert_same, check, with_gradients


def passes_over(elements, profile):
    """The calls of kernels other than products that cover at least this many elements."""
    large = [k for k in profile.kernels if not k.operations and math.prod(k.extents) >= elements]
    return sum(kernel.calls for kernel in large)


def rotated(x, cos, sin):
    x = x.transpose(1, 2)
    first, second = x.chunk(2, -1)
    return x * cos + torch.cat((-second, first), -1) * sin


def test_a_rotary_embedding_is_one_pass():
    operands = torch.randn(2, 13, 3, 32), torch.randn(13, 32), torch.randn(13, 32)
    with torch_wick.profile() as profile:
        check(rotated, *operands)
    assert sum(kernel.calls for kernel in profile.kernels) == 1


@pytest.mark.parametrize(
    "halves",
    [
        lambda a, b: (b, -a),
        lambda a, b: (b, a),
        lambda a, b: (a, a),
        lambda a, b: (-a, -b),
        lambda a, b: (a.flip(0), b),
    ],
)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.int64])
def test_other_pairs_of_halves(halves, dtype):
    x = (torch.randn(5, 18) * 9).to(dtype)
    check(lambda x: torch.cat(halves(*x.chunk(2, -1)), -1), x, numerics="exact", generated=False)
    check(lambda x: torch.cat(halves(*x.chunk(2, -1)), -1) * 2, x)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: F.layer_norm(x, [300]),
        lambda x: F.rms_norm(x, [300]),
        lambda x: x.softmax(-1),
        lambda x: F.cross_entropy(x, torch.arange(70, device=x.device)),
    ],
    ids=["layer norm", "rms norm", "softmax", "cross-entropy"],
)
def test_a_row_is_normalised_in_one_pass_each_way(function):
    with torch_wick.profile() as profile:
        check(with_gradients(function), torch.randn(70, 300, requires_grad=True))
    assert 1 <= passes_over(70 * 300, profile) <= 2, profile


OPTIMIZERS = {
    "SGD": lambda parameters: torch.optim.SGD(parameters, 0.1, momentum=0.9, weight_decay=0.01),
    "Adam": lambda parameters: torch.optim.Adam(parameters, weight_decay=0.01),
    "AdamW": torch.optim.AdamW,
}


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_a_clipped_step_is_a_pass_for_the_norm_and_one_for_the_update(optimizer):
    def train(device):
        torch.manual_seed(0)
        parameters = [nn.Parameter(torch.randn(n, 50).to(device)) for n in (40, 41, 42)]
        stepper = OPTIMIZERS[optimizer](parameters)
        for _ in range(3):
            for parameter in parameters:
                parameter.grad = torch.randn(parameter.shape).to(device)
            with torch_wick.profile() as profile:
                nn.utils.clip_grad_norm_(parameters, 1.0)
                stepper.step()
        return parameters, profile

    got, profile = train("wick")
    assert_same(got, train("cpu")[0])
    assert passes_over(40 * 50, profile) == 2 * len(got), profile


@pytest.mark.usefixtures("always")
def test_weights_are_updated_where_they_lie():
    model = nn.Sequential(*(nn.Linear(96, 96, bias=False) for _ in range(3))).to("wick")
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        with torch_wick.profile() as profile:
            model(torch.randn(8, 96).to("wick")).square().mean().backward()
            optimizer.step()
    assert profile.kernels
    assert passes_over(96 * 96, profile) == 0, profile


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("stride", [1, 2])
def test_squeeze_and_excite_scales_the_next_weights(batch, stride):
    def excite(x, scales, weight):
        return F.conv2d(x * scales.sigmoid(), weight, stride=stride)

    x = torch.randn(batch, 40, 20, 21).contiguous(memory_format=torch.channels_last)
    with torch_wick.profile() as profile:
        check(excite, x, torch.randn(batch, 40, 1, 1), torch.randn(24, 40, 1, 1))
    assert passes_over(x.numel(), profile) == 0, profile


def test_a_value_in_many_concatenations_needs_few_kinds_of_kernel():
    def densely(x, weights):
        pieces = [x]
        for weight in weights:
            pieces.append(torch.cat(pieces, 1).relu() @ weight)
        return torch.cat(pieces, 1)

    check(densely, torch.randn(50, 16), [torch.randn(16 * n, 16) / n for n in range(1, 17)])
    assert torch_wick.metrics()["kernels_compiled"] <= 12


def test_a_wide_map_between_two_layers_never_reaches_memory():
    torch.manual_seed(0)
    block = torch.nn.Sequential(
        *(torch.nn.Conv2d(8, 96, 1), torch.nn.ReLU6()),
        *(torch.nn.Conv2d(96, 96, 3, padding=1, groups=96), torch.nn.ReLU6()),
        torch.nn.Conv2d(96, 8, 1),
    ).requires_grad_(False)
    x = torch.randn(16, 8, 64, 64)
    want = block(x)
    with torch_wick.options(compile="always"), torch_wick.profile() as profile:
        got = block.to("wick")(x.to("wick"))
    assert_same(got, want)
    assert any(kernel.name.startswith("group_convolution") for kernel in profile.kernels)
    assert sum(kernel.bytes for kernel in profile.kernels) < 16 * 96 * 64 * 64 * 4
