"""Results that only later programs read stay channels-last, and nobody can tell."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

import torch_wick
from oracle import assert_same, check


def network(device):
    torch.manual_seed(0)
    layers = []
    for inputs in (3, 24, 24):
        layers += [nn.Conv2d(inputs, 24, 3, padding=1), nn.GroupNorm(1, 24), nn.SiLU()]
    return nn.Sequential(*layers).to(device)


def step(model, batch, reads_early):
    loss = model(batch).square().mean()
    if reads_early:
        loss.item()
    loss.backward()
    return loss, [p.grad for p in model.parameters()]


def test_reading_the_loss_before_backward_transposes_no_activation():
    batch = torch.randn(4, 3, 20, 22)
    want = step(network("cpu"), batch, True)
    with torch_wick.options(compile="always"), torch_wick.profile() as profile:
        got = step(network("wick"), batch.to("wick"), True)
    assert_same(got, want)
    # A kernel's extents are in the order that it writes in.
    assert any(kernel.extents == [4, 20, 22, 24] for kernel in profile.kernels)
    assert [kernel for kernel in profile.kernels if kernel.extents == [4, 24, 20, 22]] == []


LATER_USES = {
    "host read": lambda y: y.cpu(),
    "program": lambda y: y[:, 1:, ::2] * 2,
    "flat view": lambda y: y.view(-1)[5:].cumsum(0)[:7],
    "whole write": lambda y: y.mul_(2),
    "partial write": lambda y: y[:, 1].zero_(),
    "write of itself": lambda y: y.copy_(y + 0),
    "other type": lambda y: y.view(torch.uint8).sum() * 0 + y,
    "library call": lambda y: y.cummax(1)[0],
    "fallback": lambda y: y.unique(dim=0).shape,
    "resize": lambda y: y.resize_(y.numel() + 5)[: y.numel() - 5].zero_().sum(),
    "raw bytes": lambda y: torch.empty(0, dtype=y.dtype).set_(y.untyped_storage().cpu()),
}


@pytest.mark.parametrize("use", LATER_USES)
@pytest.mark.parametrize(("batch", "dtype"), [(1, torch.float32), (3, torch.float64)])
def test_every_later_use_sees_eagers_layout(use, batch, dtype):
    def program(x, weight):
        y = F.conv2d(x, weight)
        y.sum().item()
        used = LATER_USES[use](y)
        return used, y.view(-1)[:100]

    x = torch.randint(-3, 4, (batch, 5, 9, 7), dtype=dtype)
    check(program, x, torch.randint(-3, 4, (6, 5, 3, 3), dtype=dtype), generated=False)
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_a_program_with_private_results_serves_other_shapes():
    def program(x, weight):
        y = F.conv2d(x, weight)
        y.sum().item()
        return y + 1, y

    for side in (9, 11, 14, 9):
        check(program, torch.randn(2, 5, side, side + 1), torch.randn(6, 5, 3, 3))
