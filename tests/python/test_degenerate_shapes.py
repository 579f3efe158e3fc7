"""Empty and 0-dimensional tensors, in programs that also have real work to do."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import check, with_gradients

EMPTY = {
    "pointwise": lambda x: (x + 1).exp() * x,
    "sums": lambda x: (x.sum(), x.sum(0), x.sum(1), x.prod(0), x.mean(0), x.logsumexp(0)),
    "scan": lambda x: x.cumsum(0),
    "softmax": lambda x: (x.softmax(0), x.softmax(1)),
    "empty contraction": lambda x: x.t() @ x,
    "empty product": lambda x: x @ x.new_ones(3, 2),
    "cat": lambda x: torch.cat([x, x.new_ones(2, 3), x]),
    "pad": lambda x: F.pad(x, (0, 0, 1, 1), value=2),
    "index": lambda x: x.new_ones(4, 3)[x[:, 0].long()] + x,
    "scatter": lambda x: x.new_ones(4, 3).index_add(0, x[:, 0].long(), x),
    "loss": lambda x: F.cross_entropy(x, x[:, 0].long(), reduction="sum"),
}
SCALAR = {
    "pointwise": lambda x: (x + 1).exp() * x,
    "sums": lambda x: (x.sum(), x.sum(0), x.mean(-1), x.amax(), x.logsumexp(0)),
    "scan": lambda x: x.cumsum(0),
    "softmax": lambda x: x.softmax(0),
    "broadcast": lambda x: x * torch.arange(6.0, device=x.device).view(2, 3),
    "stack": lambda x: torch.stack([x, x * 2]),
    "write": lambda x: x.clone().mul_(3)[None][0],
}


def beside_real_work(function):
    return lambda x, other: (with_gradients(function)(x), other * 2)


@pytest.mark.parametrize(
    ("shape", "function"),
    [pytest.param((0, 3), function, id=f"empty {name}") for name, function in EMPTY.items()]
    + [pytest.param((), function, id=f"scalar {name}") for name, function in SCALAR.items()],
)
def test_operators(shape, function):
    x = torch.randn(shape, requires_grad=True)
    check(beside_real_work(function), x, torch.ones(2), generated=False)
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_one_model_takes_full_single_and_empty_batches_in_turn():
    layers = nn.Conv2d(2, 4, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(), nn.LayerNorm(16)
    original = nn.Sequential(*layers, nn.Linear(16, 3))

    def train(*batches):
        model = copy.deepcopy(original).to(batches[0].device)
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for batch in batches:
            optimizer.zero_grad()
            model(batch).square().sum().backward()
            optimizer.step()
        return model.state_dict()

    check(train, *(torch.randn(size, 2, 6, 6) for size in (3, 0, 1, 0, 3)), generated=False)
    assert torch_wick.metrics()["kernel_launches"] > 0
