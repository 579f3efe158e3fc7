"""Storages live on the accelerator, and move only when the host needs them."""

import copy
import ctypes
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same


def resident(tensor):
    """A copy that only the accelerator has."""
    copy = tensor.to("wick").clone()
    torch_wick.sync()
    torch_wick.reset_metrics()
    return copy


def moved():
    return torch_wick.metrics()["transferred_bytes"]


def classifier():
    layers = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten(), nn.Linear(4 * 36, 5)
    return nn.Sequential(*layers)


@pytest.mark.parametrize(
    "make_optimizer",
    [lambda p: torch.optim.SGD(p, 0.05, momentum=0.9), lambda p: torch.optim.AdamW(p, eps=1e-3)],
)
def test_from_the_third_step_only_the_batch_and_the_loss_move(make_optimizer):
    model = classifier()
    batches = [(torch.randn(4, 3, 8, 8), torch.randint(5, (4,))) for _ in range(6)]

    def train(device):
        placed = copy.deepcopy(model).to(device)
        optimizer = make_optimizer(placed.parameters())
        schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.7)
        losses = []
        for step, (images, labels) in enumerate(batches):
            if step == 2:
                torch_wick.reset_metrics()
            optimizer.zero_grad()
            loss = F.cross_entropy(placed(images.to(device)), labels.to(device))
            loss.backward()
            optimizer.step()
            schedule.step()
            losses.append(loss.item())
        return torch.tensor(losses)

    assert_same(*reversed([train("cpu"), train("wick")]))
    assert_generated()
    assert torch_wick.metrics()["compiles"] == 0
    assert moved() == 4 * (sum(each.nbytes for each in batches[0]) + 4)


def test_a_write_in_place_donates_its_buffer(stablehlo):
    x = resident(torch.zeros(1 << 20))
    torch.wick.reset_peak_memory_stats()
    before = torch.wick.memory_allocated()
    x.add_(3)
    torch_wick.sync()
    assert "tf.aliasing_output" in stablehlo()
    assert torch.wick.max_memory_allocated() - before < x.nbytes // 2
    assert moved() == 0
    assert x.sum().item() == 3 << 20


def test_pending_results_keep_the_old_contents():
    x = resident(torch.arange(5.0))
    earlier, twin = x * 2, x.clone()
    x.neg_()
    torch_wick.sync()
    twin.add_(1)
    assert_same(
        (earlier, twin, x), (torch.arange(5.0) * 2, torch.arange(1.0, 6), -torch.arange(5.0))
    )


def test_a_second_read_moves_nothing():
    x = resident(torch.randn(10))
    assert torch.equal(x.cpu(), x.cpu())
    assert moved() == x.nbytes


def test_refilling_an_input_does_not_fetch_it():
    x, batch = resident(torch.zeros(100)), torch.ones(100)
    assert x.copy_(batch).sum().item() == 100
    assert moved() == batch.nbytes + 4


def test_a_loop_over_rows_compiles_once_and_moves_nothing():
    data = torch.randn(20, 6)
    rows, results = resident(data), resident(torch.zeros(20, 6))
    for i in range(20):
        results[i] = rows[i].tanh()
        torch_wick.sync()
    # Row 0 has no offset.
    assert torch_wick.metrics()["compiles"] <= 2
    assert moved() == 0
    assert_same(results, data.tanh())


@pytest.mark.parametrize("index", [-7, 6, 1 << 40])
def test_a_bad_index_raises_eagers_error_and_loses_nothing(index):
    table, total = resident(torch.ones(6, 2)), resident(torch.zeros(2))
    table.mul_(2)
    unrelated = table + 1
    total.add_(table[torch.tensor([1, index]).to("wick")].sum(0))
    with pytest.raises(IndexError, match="out of bounds"):
        total.cpu()
    assert_same(
        (table, unrelated, total),
        (torch.full((6, 2), 2.0), torch.full((6, 2), 3.0), torch.zeros(2)),
    )


def test_a_library_call_goes_through_the_host_and_is_counted():
    data = torch.randn(50)
    x = resident(data)
    assert_same((x * 2).lgamma().sum(), (data * 2).lgamma().sum())
    assert list(torch_wick.metrics()["library_calls"]) == ["aten::lgamma"]
    assert moved() == 2 * data.nbytes + 4


def test_a_fallback_goes_through_the_host_and_is_counted():
    x = resident(torch.tensor([0.0, 2, 0, 3]))
    assert x.unique(dim=0).tolist() == [0, 2, 3]
    assert list(torch_wick.metrics()["fallbacks"]) == ["aten::unique_dim"]
    assert moved() == x.nbytes


def test_a_library_call_that_writes_leaves_earlier_readers_alone():
    def program(x):
        before = x + 0
        x[2:].lgamma_()
        return before, x * 1, x

    data = torch.rand(8) + 1
    assert_same(program(resident(data)), program(data.clone()))
    assert torch_wick.metrics()["library_calls"]


def test_a_storage_of_odd_bytes_under_two_types():
    def program(raw):
        raw[:8].view(torch.int32).add_(0x01010101)
        torch_wick.sync()
        return raw + 1

    data = torch.arange(11, dtype=torch.uint8)
    assert_same(program(resident(data)), program(data.clone()))


def test_a_raw_pointer_stays_good_and_its_writes_are_seen():
    x = resident(torch.zeros(4))
    cells = (ctypes.c_float * 4).from_address(x.data_ptr())
    cells[1] = 5
    x.add_(1)
    assert x.data_ptr() == ctypes.addressof(cells)
    assert list(cells) == [1, 6, 1, 1]


def test_threads_share_weights():
    model = classifier().eval()
    placed = copy.deepcopy(model).to("wick")
    batches = [torch.randn(2, 3, 8, 8) for _ in range(24)]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(torch.no_grad()(lambda x: placed(x.to("wick")).cpu()), batches))
    assert_same(got, [model(x) for x in batches])
    assert torch_wick.metrics()["compiles"] <= 1


def test_dropped_tensors_free_their_buffers():
    before = torch.wick.memory_allocated()
    x = resident(torch.zeros(1 << 18))
    assert torch.wick.memory_allocated() - before == x.nbytes
    del x
    assert torch.wick.memory_allocated() == before


def test_reading_a_row_fetches_only_the_row():
    data = torch.randn(50, 8, dtype=torch.complex64)
    x = resident(torch.view_as_real(data))
    assert torch.equal(torch.view_as_complex(x)[7, 1::2].cpu(), data[7, 1::2])
    assert x[49, 3, 1].item() == data[49, 3].imag.item()
    assert moved() == 7 * 8 + 4


@pytest.mark.parametrize("place", [slice(0, 3), slice(5, 7), slice(0, 8, 3)])
def test_a_write_in_bfloat16_leaves_other_bytes_alone(place):
    def program(words):
        words.view(torch.bfloat16)[place].fill_(1)
        return words

    data = torch.tensor([-1] * 4 + [1, -3, -(1 << 23) + 1, 100], dtype=torch.int32)
    assert_same(program(resident(data)), program(data.clone()))


@pytest.mark.parametrize(
    "write", [lambda row: row.copy_(torch.ones(len(row))), torch.Tensor.exponential_]
)
def test_threads_use_the_halves_of_one_storage(write):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(10):
            halves = torch.zeros(2, 1 << 20).to("wick")
            other = pool.submit(lambda part: part.add_(1).sum().item(), halves[1, :8])
            pool.submit(write, halves[0]).result()
            assert other.result() == 8
            assert halves[0].cpu().count_nonzero() > len(halves[0]) - 10
