"""What code written for any accelerator asks of the device."""

import gc
import resource
from pathlib import Path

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


def test_streams_need_no_care():
    x = torch.ones(4, device="wick") + 1
    x.record_stream(accelerator.current_stream())
    assert accelerator.current_stream().native_handle == 0
    assert torch_wick.metrics()["executions"] == 0
    assert x.tolist() == [2] * 4


def test_the_capability_lists_the_dtypes_that_the_device_holds():
    dtypes = accelerator.get_device_capability()["supported_dtypes"]
    assert {torch.float32, torch.bfloat16, torch.int64, torch.bool, torch.complex64} <= dtypes
    assert torch.qint8 not in dtypes
    assert all(torch.empty(2, dtype=each, device="wick").dtype == each for each in dtypes)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


@pytest.mark.parametrize("compile_mode", ["always", "never"])
@pytest.mark.parametrize("kibibytes", [64, 1024])
def test_emptying_the_cache_shrinks_the_process(compile_mode, kibibytes):
    torch.empty(16 * MIB, dtype=torch.uint8)  # Once it is freed, smaller blocks come from the heap.
    settled_memory()
    tensors, pins = [], []
    with torch_wick.options(compile=compile_mode):
        for _ in range(128 * 1024 // kibibytes):
            tensors.append(torch.ones(kibibytes * 256, device="wick") + 1)
            accelerator.synchronize()
            pins.append(torch.empty(512))  # So that the heap cannot simply shrink from its top.
    before = resident_bytes()
    del tensors
    accelerator.empty_cache()
    assert before - resident_bytes() > 96 * MIB


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


UNINITIALIZED = {
    "resize_": lambda x: x.resize_(3, 3),
    "resize_ of a view": lambda x: x[2:].resize_(5),
    "resize_ back": lambda x: x.resize_(2).resize_(6),
    "resize_as_": lambda x: x.resize_as_(x.new_zeros(7)),
    "empty_like": torch.empty_like,
    "new_empty": lambda x: x.new_empty(3),
    "new_empty_strided": lambda x: x.new_empty_strided((2, 2), (1, 3)),
    "empty_permuted": lambda x: torch.empty_permuted((2, 3), (1, 0), device=x.device),
}


@pytest.mark.usefixtures("deterministic")
@pytest.mark.parametrize("dtype", [torch.float32, torch.int32, torch.bool, torch.cfloat], ids=str)
@pytest.mark.parametrize("make", UNINITIALIZED)
def test_deterministic_mode_fills_new_memory(make, dtype):
    got, want = (
        UNINITIALIZED[make](torch.arange(4, device=device).to(dtype)) for device in ("wick", "cpu")
    )
    torch.testing.assert_close(got.cpu(), want, equal_nan=True)
