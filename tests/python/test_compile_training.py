"""Compiled autograd and the budget for activations, with the backend and on the device."""

import copy

import pytest
import torch
from torch import nn

import torch_wick
from compiling import compiled
from oracle import assert_same
from samples import sample


@pytest.fixture(autouse=True)
def forget_graphs(always):
    torch.compiler.reset()


def network():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Dropout(0.2)),
        *(nn.Conv2d(8, 8, 1), nn.Tanh(), nn.Flatten(), nn.Linear(288, 4)),
    )


def gradients(model):
    return [parameter.grad for parameter in model.parameters()]


@pytest.mark.parametrize("device", ["cpu", "wick"])
def test_compiled_autograd(device):
    def step(model, x):
        model(x).square().mean().backward()

    model, x = network(), sample(4, 3, 8, 8, grad=False)
    twin = copy.deepcopy(model).to(device)
    counts = torch._dynamo.utils.counters["compiled_autograd"]
    counts.clear()
    with torch._dynamo.config.patch(compiled_autograd=True):
        ours = compiled(step, fullgraph=False)
        for seed in range(3):
            torch.manual_seed(seed)
            ours(twin, x.to(device))
            torch.manual_seed(seed)
            step(model, x)
            assert_same(gradients(twin), gradients(model), inputs=x)
    assert counts["captures"] > 0
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert torch_wick.metrics()["fallbacks"] == {}


@pytest.mark.parametrize("device", ["cpu", "wick"])
def test_a_budget_saves_fewer_activations(device):
    def train(model, forward, x):
        sizes = {}

        def note(tensor):
            sizes[tensor.untyped_storage()._cdata] = tensor.untyped_storage().nbytes()
            return tensor

        torch.manual_seed(0)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
            y = forward(x)
        y.square().mean().backward()
        return sum(sizes.values()), (gradients(model), dict(model.state_dict()), torch.rand(2))

    model, x, saved = network(), sample(32, 3, 8, 8, grad=False), []
    twins = {budget: copy.deepcopy(model).to(device) for budget in (1.0, 0.5, 0.0)}
    _, want = train(model, model, x)
    for budget, twin in twins.items():
        torch.compiler.reset()
        with torch._functorch.config.patch(activation_memory_budget=budget):
            size, got = train(twin, compiled(twin), x.to(device))
        assert_same(got, want, inputs=x)
        saved.append(size)
    assert saved[0] > saved[1] > saved[2]
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert torch_wick.metrics()["fallbacks"] == {}


@pytest.mark.skipif(
    not hasattr(torch.autograd.graph, "region_activation_memory_budget"),
    reason="this release of PyTorch has only the budget of the process",
)
def test_the_budget_of_a_region():
    def block(x):
        return torch.dropout((x @ x).sin(), 0.5, True).exp() @ x

    def region(x):
        with torch.autograd.graph.region_activation_memory_budget(0.0):
            return block(x)

    x, results = sample(8, 8), []
    for function in (compiled(region), block):
        torch.manual_seed(0)
        results.append(function(x))
    assert len(results[0].grad_fn.saved_tensors) == 2  # The input and the mask.
    assert_same(*(torch.autograd.grad(y.sum(), x) for y in results))
    assert torch_wick.metrics()["kernel_launches"] > 0
