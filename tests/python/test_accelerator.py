"""What code written for any accelerator asks of the device."""

import gc

import pytest
import torch
from torch import accelerator
from torch.utils.data import DataLoader, TensorDataset

import torch_wick
from oracle import assert_generated

pytestmark = pytest.mark.usefixtures("always")

MIB = 1 << 20


def recorded_event():
    event = torch.Event()
    event.record()
    return event


WAITS = {
    "accelerator": accelerator.synchronize,
    "module": lambda: torch.get_device_module().synchronize(),
    "stream": lambda: accelerator.current_stream().synchronize(),
    "event": lambda: recorded_event().synchronize(),
}


@pytest.mark.parametrize("wait", WAITS)
def test_synchronizing_runs_pending_work(wait):
    x = torch.ones(4, device=accelerator.current_accelerator()) + 1
    WAITS[wait]()
    assert torch_wick.metrics()["executions"] == 1
    assert x.tolist() == [2] * 4


def test_timing_events_enclose_the_work_between_them():
    start, end = (torch.wick.Event(enable_timing=True) for _ in range(2))
    start.record()
    with torch.wick.stream(torch.wick.Stream()):
        x = torch.ones(4, device="wick") + 1
    end.record()
    assert torch_wick.metrics()["executions"] == 1
    assert start.elapsed_time(end) > 0
    assert x.tolist() == [2] * 4


def settled_memory():
    gc.collect()
    accelerator.synchronize()
    accelerator.empty_cache()
    accelerator.reset_peak_memory_stats()
    assert accelerator.memory_reserved() == accelerator.memory_allocated()
    return accelerator.memory_allocated()


@pytest.mark.parametrize("compile_mode", ["always", "never"])
def test_memory_statistics_follow_the_tensors(compile_mode):
    before = settled_memory()
    with torch_wick.options(compile=compile_mode):
        x = torch.ones(MIB, device="wick")
        y = x + 1
    accelerator.synchronize()
    assert 8 * MIB <= accelerator.memory_allocated() - before < 9 * MIB
    del x, y
    assert accelerator.memory_allocated() - before < MIB
    assert 8 * MIB <= accelerator.max_memory_allocated() - before < 9 * MIB
    assert accelerator.memory_reserved() - before >= 4 * MIB
    assert settled_memory() == before == accelerator.max_memory_allocated()


def test_free_memory_is_the_machines():
    free, total = accelerator.get_memory_info()
    assert 0 < free < total


def test_only_pinned_tensors_say_that_they_are():
    plain = torch.arange(4)
    pinned = plain.pin_memory()
    assert (plain.is_pinned(), pinned[1:].is_pinned()) == (False, True)
    assert pinned.pin_memory() is pinned
    assert torch.empty(0).pin_memory().numel() == 0


def test_a_loader_with_workers_and_pinned_memory_feeds_the_device():
    rows = torch.randn(24, 5)
    total = torch.zeros(5, device="wick")
    loader = DataLoader(TensorDataset(rows), 4, shuffle=True, num_workers=2, pin_memory=True)
    for _ in range(2):  # The second workers are forked with work pending.
        for (batch,) in loader:
            assert batch.is_pinned()
            total += batch.to("wick", non_blocking=True).sum(0)
            batch.zero_()
    torch.testing.assert_close(total.cpu(), 2 * rows.sum(0))
    assert_generated()
