"""Many Python threads share the device."""

import copy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same

pytestmark = pytest.mark.usefixtures("always")

THREADS = 8


def test_eight_threads_serve_one_model_and_each_gets_only_its_own_errors():
    model = nn.Sequential(nn.Embedding(20, 16), nn.Linear(16, 16), nn.GELU(), nn.LayerNorm(16))
    served = copy.deepcopy(model).to("wick")
    requests = [torch.randint(20, (2 + i % 3, 5)) for i in range(THREADS * 12)]
    bad = range(3, len(requests), 7)
    for number in bad:
        requests[number][0, 0] = 20
    together = threading.Barrier(THREADS)

    @torch.inference_mode()
    def serve(tokens):
        try:
            with torch_wick.options(compile="always"):
                pending = served(tokens.to("wick"))
        finally:
            # A late sync of the round before may have made a bad request raise already.
            place = together.wait()
        # One thread's sync then runs the work of all eight.
        if place == 0:
            torch_wick.sync()
        return pending.cpu()

    with ThreadPoolExecutor(THREADS) as pool:
        answers = [pool.submit(serve, tokens) for tokens in requests]
    for number, (answer, tokens) in enumerate(zip(answers, requests, strict=True)):
        if number in bad:
            assert isinstance(answer.exception(), IndexError)
        else:
            assert_same(answer.result(), model(tokens))
    assert torch_wick.metrics()["kernel_launches"] >= len(requests) - len(bad)


def test_an_error_that_another_thread_ran_into_is_raised_once_and_by_its_owner():
    table = torch.arange(4.0).to("wick")
    for next_call in (torch.Tensor.cpu, torch.neg, lambda _: table + 1):
        bad = table[torch.tensor([9])]
        on_a_thread(torch_wick.sync)
        with pytest.raises(IndexError):
            next_call(bad)
        assert (table + 1).tolist() == [1, 2, 3, 4]


def test_no_write_overtakes_an_error_that_another_thread_ran_into():
    table = torch.arange(4.0).to("wick")
    table[torch.tensor([9])]
    on_a_thread(torch_wick.sync)
    with pytest.raises(IndexError):
        table.copy_(torch.zeros(4))
    assert table.tolist() == [0, 1, 2, 3]


@torch.no_grad()
def test_weights_that_are_loaded_while_a_thread_serves_do_not_stay_half_packed():
    layer = nn.Linear(1024, 1024, bias=False).to("wick")
    x = torch.ones(16, 1024).to("wick")

    def serve(load):
        while not load.done():
            layer(x).cpu()

    layer(x).cpu()
    with ThreadPoolExecutor(1) as pool:
        for value in range(8):
            # Transposing makes the copy slow.
            weight = torch.full((1024, 1024), value, dtype=torch.float64).t()
            serve(load := pool.submit(layer.weight.detach().copy_, weight))
            load.result()
            assert layer(x).unique().tolist() == [1024 * value]


def on_a_thread(work):
    def compiled():
        with torch_wick.options(compile="always"):
            return work()

    with ThreadPoolExecutor(1) as pool:
        return pool.submit(compiled).result()


def test_a_tensor_outlives_the_thread_that_recorded_it():
    recorded = on_a_thread(lambda: torch.arange(4, device="wick") * 2)
    assert on_a_thread((recorded + 1).tolist) == [1, 3, 5, 7]
    assert_generated()


def test_an_error_reaches_another_thread_only_through_a_tensor_that_depends_on_it():
    table = torch.arange(4.0).to("wick")
    good, bad = on_a_thread(lambda: (table + 1, table[torch.tensor([9])]))
    assert good.tolist() == [1, 2, 3, 4]
    torch_wick.sync()
    with pytest.raises(IndexError):
        bad.cpu()


@pytest.fixture
def no_preemption():
    """A thread then loses the GIL only by giving it up."""
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e4)
    yield
    sys.setswitchinterval(interval)


READS = {
    "sync": lambda x: torch_wick.sync(),
    "cpu": torch.Tensor.cpu,
    "data_ptr": torch.Tensor.data_ptr,
    "resize": lambda x: x.untyped_storage().resize_(0),
}


@pytest.mark.parametrize("read", READS)
def test_other_threads_run_while_a_program_does(read, no_preemption):
    state = {"is_reading": False, "has_seen_it": False, "is_over": False}

    def watch():
        while not (state["is_over"] or state["has_seen_it"]):
            state["has_seen_it"] = state["is_reading"]
            threading.Event().wait(1e-4)

    x = torch.ones(512, 512, device="wick")
    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        # The system may be slow to wake the watcher, but cannot do so while the GIL is held.
        for _ in range(500):
            product = x @ x
            state["is_reading"] = True
            READS[read](product)
            state["is_reading"] = False
            if state["has_seen_it"]:
                break
    finally:
        state["is_over"] = True
        watcher.join()
    assert state["has_seen_it"]


def test_threads_that_come_with_and_without_the_gil_do_not_deadlock():
    def count(read):
        x = torch.zeros(1 << 12, device="wick")
        for _ in range(200):
            read(x.add_(1))
        return x[0].item()

    with ThreadPoolExecutor(THREADS) as pool:
        reads = [READS[name] for name in ("sync", "cpu", "data_ptr", "data_ptr")] * 2
        assert list(pool.map(count, reads)) == [200] * THREADS
