"""Training on another size at each step soon stops compiling, and stays right."""

import copy
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same

pytestmark = pytest.mark.usefixtures("always")


class Skip(nn.Module):
    """Goes down and comes up again to whatever size it was given."""

    def __init__(self):
        super().__init__()
        self.down, self.across = nn.Conv2d(4, 4, 3, 2, 1), nn.Conv2d(8, 4, 1, 2)

    def forward(self, x):
        return self.across(torch.cat([x, F.interpolate(self.down(x), x.shape[2:])], 1))


NETWORKS = {
    "strides and pools": lambda: nn.Sequential(
        *(nn.Conv2d(3, 8, 3, 2, 1), nn.BatchNorm2d(8), nn.Tanh(), nn.MaxPool2d(2)),
        *(nn.Conv2d(8, 8, 5, 2), nn.Tanh(), nn.AvgPool2d(2, ceil_mode=True)),
        nn.AdaptiveAvgPool2d(2),
    ),
    "wide channels": lambda: nn.Sequential(
        *(nn.Conv2d(3, 24, 7, 2, 3), nn.BatchNorm2d(24), nn.Conv2d(24, 48, 1, 2)),
        *(nn.BatchNorm2d(48), nn.Conv2d(48, 48, 4, 4), nn.Conv2d(48, 48, 7, 2, 3, groups=48)),
    ),
    "other windows": lambda: nn.Sequential(
        *(nn.Conv2d(3, 4, 4, 4), nn.GroupNorm(2, 4), nn.MaxPool2d(3, 2, ceil_mode=True)),
        *(nn.ConvTranspose2d(4, 4, 3, 2), Skip(), nn.AvgPool2d(3, 2, 1), nn.AdaptiveMaxPool2d(3)),
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_compiles_die_away(name):
    model, draw = NETWORKS[name](), random.Random(0)
    moved = copy.deepcopy(model).to("wick")

    def gradients(model, x):
        return torch.autograd.grad(model(x).square().sum(), [x, next(model.parameters())])

    for step in range(120):
        if step == 80:
            assert torch_wick.metrics()["compiles"] < 12
            torch_wick.reset_metrics()
        x = torch.randn(2, 3, draw.randrange(70, 140), draw.randrange(70, 140), requires_grad=True)
        assert_same(gradients(moved, x.to("wick")), gradients(model, x))
    assert_generated()
    assert torch_wick.metrics()["compiles"] <= 1
