"""Programs of several threads run at once, and share what they can."""

import copy
import os
import queue
import random
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same

pytestmark = pytest.mark.usefixtures("default_threads")

THREADS = 6


def on_threads(work, count=THREADS):
    start = threading.Barrier(count)

    def compiled(number):
        with torch_wick.options(compile="always"), torch.no_grad():
            start.wait()
            return work(number)

    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(compiled, range(count)))


def on_the_device(model):
    placed = copy.deepcopy(model).to("wick")
    return lambda x: placed(x.to("wick")).cpu()


def under_compile(model):
    torch._dynamo.reset()
    options = {"compile": "always", "freeze": True}
    return torch.compile(model, backend="wick", dynamic=False, options=options)


WAYS = pytest.mark.parametrize("way", [on_the_device, under_compile])


@WAYS
def test_a_short_request_overtakes_a_long_one(way):
    layer = nn.Linear(1024, 1024)
    serve = way(nn.Sequential(*[layer] * 12))
    short, long = torch.randn(2, 1024), torch.randn(1024, 1024)

    def warm(_):
        torch.set_num_threads(1)
        return serve(short), serve(long)

    [(short_answer, long_answer)] = on_threads(warm, 1)
    torch_wick.reset_metrics()

    def request(number):
        torch.set_num_threads(1)
        if number == 0:
            return serve(long)
        while torch_wick.metrics()["executions"] == 0:
            pass
        # A run's kernels are counted at its end.
        return torch_wick.metrics()["kernel_launches"], serve(short), torch_wick.metrics()

    answer, (before, overtaking, after) = on_threads(request, 2)
    assert (before, after["executions"]) == (0, 2)
    assert 0 < after["kernel_launches"] < torch_wick.metrics()["kernel_launches"]
    assert_same((answer, overtaking), (long_answer, short_answer), exact=True)


@WAYS
def test_threads_share_one_compile_and_one_copy_of_the_packed_weights(way):
    width = 88 if way is on_the_device else 72
    model = nn.Sequential(nn.Linear(width, 320), nn.Hardswish(), nn.Linear(320, 24), nn.Softsign())
    serve = way(model)
    batches = torch.randn(THREADS, 40, width)

    def request(number):
        # Dynamo would trace again for another number of threads.
        if way is on_the_device:
            torch.set_num_threads(1 + number % 2)
        return [serve(batches[number].clone()) for _ in range(20)]

    for batch, answers in zip(batches, on_threads(request), strict=True):
        assert_same(answers, [model(batch).detach()] * len(answers))
    counts = torch_wick.metrics()
    assert (counts["compiles"], counts["recipes_run"]) == (1, 2)
    assert_generated()


def test_a_compiled_graph_keeps_each_threads_draws_writes_and_errors_apart():
    table = torch.randn(10, 2048)

    def step(total, index):
        total += table[index].sum(0)
        return total * 2, torch.rand_like(total) * 0 + total

    compiled = under_compile(step)

    def request(number):
        total, want = torch.zeros(2048), torch.zeros(2048)
        for round_ in range(40):
            index = torch.full((3,), number if round_ % 7 else 10 + number)
            if round_ % 7:
                assert_same(compiled(total, index), step(want, index))
            else:
                with pytest.raises(IndexError, match=f"index {10 + number} "):
                    compiled(total, index)

    compiled(torch.zeros(2048), torch.full((3,), 0))
    on_threads(request)
    assert torch_wick.metrics()["kernel_launches"] > THREADS * 34


def test_a_read_runs_no_other_threads_work():
    weight = torch.randn(8, 8).to("wick")
    [left] = on_threads(lambda _: weight @ weight, 1)
    pending = weight + 1
    on_threads(lambda _: weight.neg().cpu(), 1)
    assert torch_wick.metrics()["executions"] == 1
    assert_same((left, pending), (weight.cpu() @ weight.cpu(), weight.cpu() + 1))


def test_one_threads_run_does_not_free_what_another_still_reads():
    shared = [torch.arange(4.0).to("wick")]
    [theirs] = on_threads(lambda _: shared[0].clone(), 1)
    ours = shared.pop().i0()
    assert_same((ours.cpu(), theirs), (torch.arange(4.0).i0(), torch.arange(4.0)))


def test_a_thread_keeps_to_the_cores_in_its_mask(tmp_path, monkeypatch):
    monkeypatch.setenv("WICK_DUMP", str(tmp_path))

    def confined(_):
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        torch.set_num_threads(8)
        return torch.ones(1 << 20, device="wick").cosh().log1p().cpu()

    assert_same(*on_threads(confined, 1), torch.ones(1 << 20).cosh().log1p())
    [steps] = tmp_path.glob("*/*-steps.txt")
    assert "on one thread" in steps.read_text()


class Walker:
    """Makes the same random calls on the device and on the CPU."""

    def __init__(self, seed, weights, mailbox):
        self.draw, self.weights, self.mailbox = random.Random(seed), weights, mailbox
        start = torch.randn(48, 64, generator=torch.Generator().manual_seed(seed))
        self.pair = start.to("wick"), start

    def apply(self, function):
        self.pair = tuple(map(function, self.pair, self.draw.choice(self.weights)))

    def layer(self):
        self.apply(lambda x, weight: (x @ weight).tanh())

    def write_in_place(self):
        self.apply(lambda x, weight: x.mul_(0.5).add_(weight[3]))

    def library_call(self):
        self.apply(lambda x, _: x.sin().erfinv().tanh() * 0 + x)

    def fallback(self):
        self.apply(lambda x, weight: x + weight[0][weight[0] > 0].mean())

    def reload_a_weight(self):
        ours, theirs = self.draw.choice(self.weights)
        ours.copy_(theirs.to("wick") * 1)

    def hand_over(self):
        self.mailbox.put(tuple(each + 1 for each in self.pair))

    def take_over(self):
        self.hand_over()
        self.pair = self.mailbox.get()

    def fail(self):
        index = self.draw.randrange(48, 1000)
        with pytest.raises(IndexError, match=f"index {index} "):
            self.pair[0][torch.tensor([index])].cpu()

    def read(self):
        assert_same(*self.pair)
        self.pair = self.pair[0], self.pair[0].cpu()

    def sync(self):
        torch_wick.sync()

    def fork(self):
        want = [weight.cpu() for weight, _ in self.weights]
        if (child := os.fork()) == 0:
            status = 1
            try:
                self.layer()
                self.read()
                assert_same([ours for ours, _ in self.weights], want, exact=True)
                status = 0
            finally:
                os._exit(status)
        assert os.waitpid(child, 0)[1] == 0


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("seed", range(3))
def test_random_programs_that_share_weights_hand_tensors_over_fail_and_fork(seed):
    weights = [(each.to("wick"), each) for each in torch.randn(3, 64, 64) / 8]
    mailbox = queue.SimpleQueue()
    moves = [Walker.layer, Walker.write_in_place, Walker.library_call, Walker.fallback]
    rare = [Walker.reload_a_weight, Walker.take_over, Walker.fail, Walker.sync]

    def walk(number):
        walker = Walker(seed * THREADS + number, weights, mailbox)
        with torch_wick.options(compile="always" if number % 2 else "auto"):
            for round_ in range(30):
                for move in (walker.draw.choice(moves), walker.draw.choice(rare), Walker.read):
                    move(walker)
                if (number, round_) == (1, 20):
                    walker.fork()

    on_threads(walk)
    assert torch_wick.metrics()["kernel_launches"] > THREADS * 10
