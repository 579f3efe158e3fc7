"""A loop over the parts of a tensor has one plan, wherever each part lies."""

import pytest
import torch
from torchdiffeq import odeint

import torch_wick
from oracle import assert_generated, assert_same, moved

ROUNDS = 60


def read_rows(table, at):
    return table[at] * table[at + 1]


def write_a_row(table, at):
    return table[at].copy_(table[at - 1].tanh()).sum()


def write_part_of_a_row(table, at):
    return table[at, 3:9:2].add_(1).sum()


def multiply_by_a_slice(table, at):
    return torch.ones(5, 4, device=table.device) @ table[at : at + 4]


def call_a_library_in_place(table, at):
    return table[at].i0_().clamp_(max=2).sum()


def take_nothing_too(table, at):
    return torch.cat((table[at], table[-1, 16:], table[at, :0]))


LOOPS = [
    read_rows,
    write_a_row,
    write_part_of_a_row,
    multiply_by_a_slice,
    call_a_library_in_place,
    take_nothing_too,
]


@pytest.mark.parametrize("mode", ["always", "auto"])
@pytest.mark.parametrize("step", LOOPS)
def test_a_loop_over_rows(step, mode):
    theirs = torch.randn(ROUNDS + 8, 16)
    ours = moved(theirs, "wick")
    with torch_wick.options(compile=mode):
        for at in [*range(2, ROUNDS), 5, 4]:
            assert_same(step(ours, at).cpu(), step(theirs, at))
    assert_same(ours, theirs)
    counts = torch_wick.metrics()
    assert counts["kernel_launches"] > 0 or mode == "auto"
    assert counts["plans"] <= 1 or step is take_nothing_too


def test_a_failure_puts_the_window_back(always):
    table = torch.zeros(100, 4, device="wick")
    torch_wick.sync()
    before = table[50].add_(1)
    bad = table[51, torch.tensor([7])]
    table[51].add_(1)
    with pytest.raises(IndexError):
        bad.cpu()
    assert before.tolist() == [1] * 4
    assert table.sum().item() == 4


@pytest.mark.parametrize("mode", ["always", "auto"])
def test_a_window_splits_no_complex_number(mode):
    def step(z):
        return z[60].imag + 1, z[61:70].mul_(2) * 2

    theirs = torch.randn(100, dtype=torch.cfloat)
    ours = moved(theirs, "wick")
    with torch_wick.options(compile=mode):
        assert_same(step(ours), step(theirs))
    assert_same(ours, theirs)


def test_verify_follows_windows():
    table = torch.randn(100, 16).to("wick")
    with torch_wick.verify() as report:
        write_a_row(table, 70).item()
    assert report.operators == 3


def test_an_ode_solver_plans_nothing_on_its_second_call(always):
    def solve(device):
        times = torch.linspace(0, 1, 80).to(device)
        return odeint(lambda t, y: t - y.roll(1), torch.ones(3).to(device), times, method="rk4")

    solve("wick").cpu()
    torch_wick.reset_metrics()
    assert_same(solve("wick"), solve("cpu"))
    assert torch_wick.metrics()["plans"] == 0
    assert_generated()
