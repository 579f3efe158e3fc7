"""Faults that need a process of their own. Each runs in a fork, and then this one exits."""

import contextlib
import copy
import gc
import json
import os
import resource
import signal
import sys
import threading
import time
import traceback
from pathlib import Path

import pytest
import torch
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same

MIB = 1 << 20
# A hang ends here, and not at the test runner's patience.
DEADLINE_SECONDS = 240


def in_a_fork(work):
    """What went wrong, or None."""
    reader, writer = os.pipe()
    if (child := os.fork()) == 0:
        signal.alarm(DEADLINE_SECONDS)
        try:
            work()
        except BaseException:  # noqa: BLE001
            os.write(writer, traceback.format_exc().encode())
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader) as pipe:
        report = pipe.read()
    status = os.waitpid(child, 0)[1]
    return report or (f"exit status {status}" if status else None)


def products():
    """Large enough for every thread."""
    x = torch.ones(256, 256, device="wick")
    return x @ x


def fork_after_use():
    products().cpu()
    pending = products() + 1

    def go_on():
        torch_wick.reset_metrics()
        assert (pending * 2).unique().tolist() == [514]
        assert torch_wick.metrics()["kernel_launches"] > 0

    assert in_a_fork(go_on) is None
    go_on()


def fork_while_other_threads_compute():
    stop = threading.Event()

    def compute():
        while not stop.is_set():
            products().cpu()

    def check():
        assert products().sum().item() == 256**3

    check()
    threads = [threading.Thread(target=compute) for _ in range(2)]
    for thread in threads:
        thread.start()
    reports = [in_a_fork(check) for _ in range(5)]
    stop.set()
    assert reports == [None] * 5


def backward_after_a_fork_after_a_backward_is_refused():
    def backward():
        torch.ones(2, device="wick", requires_grad=True).sum().backward()

    backward()
    assert "fork-based multiprocessing" in in_a_fork(backward)


def interrupt(step, seconds):
    """Repeats the step until Ctrl-C, which comes that long after the loop has begun."""
    # Python drops an interrupt that lands in a finalizer, and one in `threading` breaks its locks.
    gc.disable()
    begun = threading.Lock()
    begun.acquire()

    def press():
        with begun:
            time.sleep(seconds)
            os.kill(os.getpid(), signal.SIGINT)

    def loop():
        begun.release()
        while True:
            step()

    user = threading.Thread(target=press)
    user.start()
    # An interrupt can keep an optimizer from turning gradients on again, on any device.
    with torch.enable_grad(), pytest.raises(KeyboardInterrupt):
        loop()
    user.join()


def interrupt_a_loop_that_reads_nothing():
    counts = torch.zeros(2, 1 << 10, device="wick")
    torch_wick.sync()

    def step():
        counts[0] += 1
        counts[1] += 1

    interrupt(step, 0.2)
    (first,), (second,) = (row.unique().tolist() for row in counts)
    assert first - second in (0, 1)


def interrupt_training():
    model = nn.Sequential(nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, 4)).to("wick")
    optimizer = torch.optim.AdamW(model.parameters())
    x, labels = torch.randn(32, 64).to("wick"), torch.randint(4, (32,)).to("wick")

    def step():
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
        return loss

    first = [step().item() for _ in range(2)][0]  # noqa: RUF015
    for delay in range(1, 12):
        interrupt(step, delay / 200)
        for parameter in model.parameters():
            for tensor in (parameter, parameter.grad, *optimizer.state[parameter].values()):
                assert tensor is None or tensor.cpu().isfinite().all()
    assert step().item() < first


@contextlib.contextmanager
def memory_cap(spare_bytes):
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limits = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(
        resource.RLIMIT_AS, (pages * resource.getpagesize() + spare_bytes, limits[1])
    )
    yield
    resource.setrlimit(resource.RLIMIT_AS, limits)


def run_out_of_memory(numerics="fast"):
    """In an optimizer's first step, which creates its state, and in a later one."""
    original = nn.Sequential(nn.Linear(4, 4096), nn.Tanh(), nn.Linear(4096, 4))
    model = copy.deepcopy(original).to("wick")
    ours, theirs = (torch.optim.AdamW(m.parameters(), 1e-4, eps=1e-2) for m in (model, original))

    def step(model, optimizer, rows):
        optimizer.zero_grad()
        model(torch.ones(rows, 4, device=model[0].bias.device)).square().mean().backward()
        optimizer.step()

    products().cpu()
    torch_wick.set_options(numerics=numerics)
    for _ in range(2):
        old = torch.ones(4).to("wick")
        with memory_cap(512 * MIB):
            earlier = old.add_(1) * 2
            with pytest.raises(RuntimeError, match="memory"):
                step(model, ours, 1 << 17)
            assert (old.tolist(), earlier.tolist()) == ([2] * 4, [4] * 4)
            torch_wick.reset_metrics()
            step(model, ours, 8)
        if numerics == "fast":
            assert_generated()
        step(original, theirs, 8)
    assert_same(
        (model.state_dict(), ours.state_dict()),
        (original.state_dict(), theirs.state_dict()),
        exact=numerics == "exact",
    )


def run_out_of_memory_in_a_library_call():
    run_out_of_memory("exact")


def run_out_of_a_librarys_scratch_memory():
    """This convolution unfolds its input into 2 GB, when the program has overwritten tensors."""
    original = nn.Sequential(nn.BatchNorm2d(4), nn.Conv2d(4, 1, 31, padding=15)).double()
    model, large = copy.deepcopy(original).to("wick"), torch.ones(MIB).to("wick")
    images = torch.randn(4, 4, 128, 128, dtype=torch.float64)

    def step(model, images, meanwhile=lambda: None):
        features = model[0](images.to(model[0].bias.device))
        meanwhile()
        model[1](features).mean().backward()
        torch.optim.SGD(model.parameters(), 0.1).step()

    products().cpu()
    torch_wick.set_options(numerics="exact")
    for meanwhile in (lambda: None, large.sin_):
        with memory_cap(256 * MIB), pytest.raises(RuntimeError, match=r"memory|bad_alloc"):
            step(model, images, meanwhile)
        original[0](images)
        for each in (model, original):
            each.zero_grad()
            step(each, images[:1, :, :8, :8].contiguous())
        assert_same(model.state_dict(), original.state_dict(), exact=True)
    # It is too large for a backup, so it may be lost. But it is never wrong.
    with contextlib.suppress(RuntimeError):
        assert_same(large, torch.ones(MIB).sin())


def idle_memory_is_given_up_before_an_allocation_fails():
    products().cpu()
    with memory_cap(400 * MIB):
        for size in (300, 301, 302):
            x = torch.empty(size * MIB, dtype=torch.uint8, device="wick")
            assert x.data_ptr() != 0
            del x
        with pytest.raises(RuntimeError, match="out of memory"):
            torch.empty(500 * MIB, dtype=torch.uint8, device="wick").data_ptr()


FAULTS = [
    fork_after_use,
    fork_while_other_threads_compute,
    backward_after_a_fork_after_a_backward_is_refused,
    interrupt_a_loop_that_reads_nothing,
    interrupt_training,
    run_out_of_memory,
    run_out_of_memory_in_a_library_call,
    run_out_of_a_librarys_scratch_memory,
    idle_memory_is_given_up_before_an_allocation_fails,
]

if __name__ == "__main__":
    # A job in the background of a shell starts with the signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    torch.set_num_threads(2)
    torch_wick.set_options(compile="always")
    torch.optim.SGD([torch.zeros(1)])  # Pays PyTorch's one-off imports for all forks.
    json.dump({fault.__name__: in_a_fork(fault) for fault in FAULTS}, sys.stdout)

    # The process must now exit cleanly, with work of two threads pending and an error unseen.
    signal.alarm(DEADLINE_SECONDS)
    products().cpu()
    left_behind = [products(), products()[torch.tensor([999])]]
    threading.Thread(target=lambda: left_behind.append(products())).start()
