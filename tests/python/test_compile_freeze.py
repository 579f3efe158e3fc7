"""`freeze` packs parameters and buffers only, and notices every write that PyTorch makes."""

import pytest
import torch
from torch import nn

import torch_wick
from compiling import compiled
from oracle import assert_generated, assert_same
from samples import cases, sample


@pytest.fixture(autouse=True)
def forget_graphs():
    torch.compiler.reset()


class Holder(nn.Module):
    def forward(self, x):
        return x @ self.matrix.t()


def _marked(tensor, guard):
    torch._dynamo.mark_static_address(tensor, guard=guard)
    return tensor


@pytest.mark.parametrize(
    ("make", "is_frozen"),
    [
        pytest.param(nn.Parameter, True, id="parameter"),
        pytest.param(nn.Buffer, True, id="buffer"),
        pytest.param(lambda t: _marked(nn.Buffer(t), True), True, id="guarded buffer"),
        pytest.param(lambda t: t, False, id="attribute"),
        pytest.param(lambda t: _marked(t, False), False, id="static address"),
        pytest.param(lambda t: _marked(t, True), False, id="guarded address"),
    ],
)
@torch.no_grad()
def test_only_parameters_and_buffers_are_frozen(make, is_frozen):
    model, x = Holder(), sample(4, 64)
    model.matrix = make(torch.randn(64, 64))
    ours, unseen = compiled(model, freeze=True), model.matrix.detach().numpy()
    ours(x)
    assert (torch_wick.metrics()["recipes_run"] > 0) == is_frozen
    if not is_frozen:
        unseen *= 2
    assert_same(ours(x), model(x))
    assert_generated()


def network():
    layers = nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(64, 32)
    return nn.Sequential(*layers).eval()


def _fused_step(kind):
    def step(model):
        for parameter in model.parameters():
            parameter.grad = torch.randn_like(parameter)
        kind(model.parameters(), lr=0.1, fused=True).step()

    return step


def _gather_statistics(model):
    model.train()(torch.randn(3, 8, 4, 4) * 5 + 2)
    model.eval()


def _write_in_another_graph(model):
    compiled(lambda layer: layer.weight.mul_(2).sum())(model[3])


def _write_after_sharing(model):
    model[3].weight.data.mul_(2)
    model.twin = torch._lazy_clone(model[3].weight.data)


WRITES = {
    "Adam": _fused_step(torch.optim.Adam),
    "AdamW": _fused_step(torch.optim.AdamW),
    "SGD": _fused_step(torch.optim.SGD),
    "Adagrad": _fused_step(torch.optim.Adagrad),
    "statistics": _gather_statistics,
    "load_state_dict": lambda model: model.load_state_dict(network().state_dict()),
    "data": lambda model: model[0].weight.data.mul_(2),
    "foreach": lambda model: torch._foreach_mul_(list(model.parameters()), 2),
    "numpy": lambda model: model[3].weight.detach().numpy().fill(0.1),
    "another graph": _write_in_another_graph,
    "copy on write": _write_after_sharing,
}


@cases({"no_grad": torch.no_grad, "inference_mode": torch.inference_mode})
def test_every_write_is_seen(case):
    with case():
        model, x = network(), torch.randn(2, 8, 4, 4)
        ours = compiled(model, freeze=True)
        before = ours(x)
        for name, write in WRITES.items():
            write(model)
            got = ours(x)
            assert not torch.allclose(got, before), name
            assert_same(got, model(x))
            torch_wick.reset_metrics()
            before = ours(x)
            assert torch_wick.metrics()["recipes_run"] == 0, name
            assert_generated()


@torch.inference_mode()
def test_a_buffer_that_the_graph_writes():
    class Cache(Holder):
        def forward(self, x):
            self.matrix[:4] = x
            return super().forward(x)

    model, twin = Cache(), Cache()
    model.matrix, twin.matrix = nn.Buffer(torch.ones(64, 64)), nn.Buffer(torch.ones(64, 64))
    ours = compiled(twin, freeze=True)
    for x in torch.randn(3, 4, 64):
        assert_same(ours(x), model(x))
    assert_generated()
