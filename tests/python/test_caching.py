"""What is compiled or prepared once is used again, and never after it has gone stale."""

import ctypes

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_same

pytestmark = pytest.mark.usefixtures("always")


def counts(*metrics):
    return [torch_wick.metrics()[metric] for metric in metrics]


def assert_compiles_only_at_first(function, operands, *settings):
    """Returns the number of plans that the settings after the first two needed."""
    on_device = [operand.to("wick") for operand in operands]
    for number, setting in enumerate(settings):
        if number == 2:
            torch_wick.reset_metrics()
        assert_same(function(*on_device, setting), function(*operands, setting))
    assert counts("compiles", "kernels_compiled") == [0, 0]
    return counts("plans")[0]


def test_scalars_are_parameters():
    def function(x, s):
        return (x * s).add(x, alpha=s).clamp(max=s) / torch.tensor(s)

    assert assert_compiles_only_at_first(function, [torch.randn(9)], 0.5, 0.25, -3.0, 1e6) == 0


def test_a_moving_view_needs_no_compiler():
    assert_compiles_only_at_first(lambda x, row: x[row] * 2, [torch.randn(9, 20)], 1, 2, 3, 8)


def test_new_shapes_need_plans_but_no_kernels():
    def function(x, weight, rows):
        return (x[:rows] @ weight).relu().softmax(1)

    operands = [torch.randn(400, 64), torch.randn(64, 64)]
    assert assert_compiles_only_at_first(function, operands, 48, 96, 144, 192, 384) == 3


def test_a_program_serves_a_trace_that_holds_fewer_of_its_results():
    x = torch.ones(5).to("wick")
    inner = x.cos()
    (inner * inner).cpu()
    torch_wick.reset_metrics()
    inner = x.cos()
    square = inner * inner
    del inner
    assert_same(square, torch.ones(5).cos() ** 2)
    assert counts("compiles") == [0]


def test_traces_that_differ_only_in_their_aliasing_do_not_share_a_program():
    a, b = torch.ones(4).to("wick"), torch.ones(4).to("wick")
    assert (a.add_(1) * b).tolist() == [2] * 4
    assert (a.add_(1) * a).tolist() == [9] * 4


def through_pointer(tensor):
    ctypes.c_float.from_address(tensor.data_ptr()).value = 3


def through_numpy(tensor):
    tensor.numpy()[0] = 3


def at_once(tensor):
    with torch_wick.options(compile="never"):
        tensor.mul_(2)


WRITES = {
    "in place": lambda t: t.mul_(2),
    "view": lambda t: t[1].add_(1),
    "data": lambda t: t.data.add_(1),
    "other dtype": lambda t: t.view(torch.int32).add_(1 << 22),
    "out": lambda t: torch.add(t, 1, out=t),
    "foreach": lambda t: torch._foreach_mul_([t], 2),
    "host copy": lambda t: t.copy_(torch.rand(t.shape)),
    "random": lambda t: t.uniform_(),
    "library step": lambda t: t.i0_(),
    "at once": at_once,
    "pointer": through_pointer,
    "numpy": through_numpy,
    "storage": lambda t: t.untyped_storage().copy_(torch.rand(t.shape).untyped_storage()),
    "set": lambda t: t.set_(t * 2),
}


@pytest.mark.parametrize("synced", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_prepared_weights_are_kept_until_any_kind_of_write(write, synced):
    def program(device):
        torch.manual_seed(0)
        model = nn.Sequential(
            nn.Conv2d(8, 16, 3), nn.BatchNorm2d(16), nn.Flatten(), nn.Linear(64, 32)
        )
        model.eval().requires_grad_(False).to(device)
        x, results = torch.randn(8, 8, 4, 4).to(device), []
        for tensor in (model[0].weight, model[1].running_var, model[3].weight):
            results.append(model(x).cpu())
            torch_wick.reset_metrics()
            results.append(model(x).cpu())
            assert counts("recipes_run") == [0]
            WRITES[write](tensor)
            if synced:
                torch_wick.sync()
            results.append(model(x).cpu())
            assert device == "cpu" or not synced or counts("recipes_run") != [0]
        return results

    assert_same(program("wick"), program("cpu"))


def test_only_frozen_weights_are_kept_when_a_read_parts_backward_from_the_update():
    def program(device):
        torch.manual_seed(0)
        model = nn.Sequential(*(nn.Linear(32, 32) for _ in range(3))).to(device)
        model[1].requires_grad_(False)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        x, losses, recipes = torch.randn(16, 32).to(device), [], []
        for _ in range(3):
            torch_wick.reset_metrics()
            optimizer.zero_grad()
            loss = model(x).square().mean()
            loss.backward()
            losses.append(loss.cpu())
            optimizer.step()
            recipes += counts("recipes_run")
        # The batch is packed once, and so is the frozen weight for each direction.
        assert device == "cpu" or recipes == [3, 0, 0]
        return losses

    assert_same(program("wick"), program("cpu"))


def test_nothing_derived_from_an_exported_weight_is_kept():
    x, weight = torch.randn(16, 32).to("wick"), torch.randn(32, 32).to("wick")
    F.linear(x, weight).cpu()
    exported = weight.numpy()
    for _ in range(2):
        exported *= 2
        assert_same(F.linear(x, weight), F.linear(x.cpu(), torch.from_numpy(exported)))


def test_a_new_weight_is_not_mistaken_for_a_dead_one():
    x = torch.randn(16, 32)
    for _ in range(4):
        weight = torch.randn(32, 32)
        assert_same(F.linear(x.to("wick"), weight.to("wick")), F.linear(x, weight))
