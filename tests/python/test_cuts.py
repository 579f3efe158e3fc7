"""Pending work runs when it has to, with no barrier from the user."""

import pytest
import torch
from torch import nn

import torch_wick

pytestmark = pytest.mark.usefixtures("always")


def count(metric):
    return torch_wick.metrics()[metric]


def test_nothing_runs_until_a_host_read_and_then_everything_does():
    x = torch.ones(4, device="wick")
    first, second = x + 1, x * 3
    assert (first.shape, first.stride(), count("executions")) == ((4,), (1,), 0)
    assert (first.tolist(), second.tolist(), count("executions")) == ([2] * 4, [3] * 4, 1)


def test_a_dropped_result_is_never_computed():
    torch.ones(4, device="wick").exp()
    torch_wick.sync()
    assert count("executions") == 0


@pytest.mark.parametrize("foreach", [False, True])
def test_each_training_step_is_one_run_of_one_program(foreach):
    model = nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 3)).to("wick")
    optimizer = torch.optim.AdamW(model.parameters(), foreach=foreach)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
    for step in range(7):
        if step == 2:
            torch_wick.reset_metrics()
        optimizer.zero_grad()
        x, labels = torch.randn(5, 6).to("wick"), torch.randint(3, (5,)).to("wick")
        nn.functional.cross_entropy(model(x), labels).backward()
        optimizer.step()
        schedule.step()
    assert (count("executions"), count("compiles"), count("kernels_compiled")) == (5, 0, 0)


def test_a_loop_that_nothing_reads_is_cut_at_its_period():
    x = torch.zeros(8, device="wick")
    for step in range(15_000):
        if step == 12_000:
            assert count("executions") > 0
            torch_wick.reset_metrics()
        x = (x + 3).neg().abs()
    assert count("executions") > 2
    assert count("compiles") == 0
    assert x.tolist() == [45_000] * 8


def test_a_loop_that_collects_outputs_is_compiled_once_whatever_its_length():
    model = nn.Sequential(*(m for _ in range(32) for m in (nn.Linear(4, 4), nn.Tanh())))
    batch = torch.randn(3, 4)
    want = model(batch).detach()
    model.to("wick").requires_grad_(False)
    for batches in (48, 56, 104):
        torch_wick.reset_metrics()
        outputs = [model(batch.to("wick")) for _ in range(batches)]
        torch.testing.assert_close(outputs[-1].cpu(), want)
        torch.testing.assert_close(outputs[0].cpu(), want)
        assert batches == 48 or count("compiles") == 0


def test_a_deep_model_is_not_mistaken_for_a_loop():
    x = torch.ones(4).to("wick")
    for weight in [torch.ones(4).to("wick") for _ in range(550)]:
        x = (x * weight).neg()
    assert count("executions") == 0


def test_the_memory_that_a_trace_pins_is_bounded():
    batch, total = torch.ones(4 << 20), torch.zeros((), device="wick")
    for _ in range(40):
        total += batch.to("wick")[0]
    assert count("executions") >= 2
    assert total.item() == 40
