"""A small write into a large buffer touches only its own elements, and an error still undoes it."""

import pytest
import torch

import torch_wick
from compiling import compiled
from oracle import assert_same

ROWS = 4096


@pytest.fixture(autouse=True, params=["fast", "exact"])
def numerics(request):
    with torch_wick.options(numerics=request.param, compile="always"):
        yield


def swap(buffer, _):
    held = buffer[3].clone()
    buffer[3] = buffer[9]
    buffer[9] = held


def recurrence(buffer, _):
    for t in range(1, 20):
        buffer[t] = buffer[t - 1].tanh() + 1


def late_reader(buffer, rows):
    old = buffer[rows] * 2, buffer[5] + 1
    buffer[rows] = 0.5
    buffer[5] = 0.25
    return old[0] + old[1]


# Each takes a buffer of [ROWS, 16, 16] and some of its rows, of which one comes twice.
WRITES = {
    "row": lambda buffer, _: buffer[7].fill_(3),
    "strided": lambda buffer, _: buffer[:40, 2, ::3].fill_(3),
    "twice": lambda buffer, _: (buffer[7:9].add_(1), buffer[8:10].mul_(2)),
    "by index": lambda buffer, rows: buffer.index_fill_(0, rows, 2),
    "accumulating": lambda buffer, rows: buffer.index_add_(0, rows, buffer[:4].round()),
    "two indices": lambda buffer, rows: buffer.index_put_((rows, rows % 16), buffer[0, 0] + 1),
    "by index in a part": lambda buffer, rows: buffer[:, 4:12].index_fill_(0, rows, 2),
    "library call": lambda buffer, _: buffer[7].i0_(),
    "library call on a column": lambda buffer, _: buffer[:50, 3].i0_(),
    "transposed": lambda buffer, _: buffer[7].copy_((buffer[7] + 1).t()),
    "swap": swap,
    "recurrence": recurrence,
    "late reader": late_reader,
}
# PyTorch's kernel is handed the whole of the tensor that these write to.
WHOLE_IN_EXACT_NUMERICS = {"accumulating"}
FOLLOWERS = {
    "nothing": lambda buffer, rows: buffer[7].sum(),
    "check": lambda buffer, rows: buffer[rows].sum(),
    "library call": lambda buffer, rows: buffer[7].flatten().kthvalue(2).values,
}


def operands(device):
    torch.manual_seed(0)
    return torch.randn(ROWS, 16, 16).to(device), torch.tensor([7, 100, 7, ROWS - 1]).to(device)


@pytest.mark.parametrize("follower", FOLLOWERS)
@pytest.mark.parametrize("write", WRITES)
def test_the_buffer_is_not_copied(write, follower):
    def program(buffer, rows):
        WRITES[write](buffer, rows)
        return FOLLOWERS[follower](buffer, rows).cpu()

    buffer, rows = operands("wick")
    torch.accelerator.empty_cache()
    torch.accelerator.reset_peak_memory_stats()
    before = torch.accelerator.memory_allocated()
    got = program(buffer, rows)
    assert torch_wick.metrics()["kernel_launches"] > 0 or write.startswith("library")
    if write not in WHOLE_IN_EXACT_NUMERICS or not torch.ops.wick.is_exact():
        assert torch.accelerator.max_memory_allocated() - before < buffer.nbytes // 8
    on_cpu = operands("cpu")
    assert_same((got, buffer), (program(*on_cpu), on_cpu[0]))


@pytest.mark.parametrize("write", ["row", "strided", "twice", "by index in a part", "recurrence"])
def test_nor_is_it_under_torch_compile(write):
    def program(buffer, rows):
        WRITES[write](buffer, rows)
        return FOLLOWERS["check"](buffer, rows)

    torch.compiler.reset()
    ours, theirs = operands("cpu"), operands("cpu")
    torch.accelerator.empty_cache()
    torch.accelerator.reset_peak_memory_stats()
    before = torch.accelerator.memory_allocated()
    got = compiled(program)(*ours)
    assert torch.accelerator.max_memory_allocated() - before < ours[0].nbytes // 8
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert_same((got, ours), (program(*theirs), theirs))


def test_old_values_that_are_read_later_are_the_old_ones():
    assert_same(late_reader(*operands("wick")), late_reader(*operands("cpu")))


FAULTS = {
    "check": lambda buffer, rows: buffer[rows + 1],
    "library call": lambda buffer, _: torch.linalg.cholesky(-buffer[7].abs()),
}


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("write", WRITES)
def test_after_an_error_each_earlier_write_is_done_once_and_no_later_one(write, fault):
    def program(buffer, rows):
        WRITES[write](buffer, rows)
        FAULTS[fault](buffer, rows)
        buffer[7:12].add_(5)
        buffer[rows].sum().item()

    results = []
    for device in ("wick", "cpu"):
        buffer, rows = operands(device)
        with pytest.raises((IndexError, RuntimeError), match=r"out of bounds|positive-definite"):
            program(buffer, rows)
        results.append(buffer)
    assert_same(*results)
