"""Tensors of over 2³¹ elements. These need 10 GB of memory."""

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from oracle import assert_same

ROWS, COLUMNS = (1 << 15) + 3, (1 << 16) + 5
# On both sides of where a 32-bit index would wrap.
PLACES = [0, (1 << 31) - 1, 1 << 31, ROWS * COLUMNS - 1]


@pytest.fixture(scope="module")
def marked():
    """Its period is prime, so that no wrapped index finds the right value by chance."""
    x = torch.arange(101, dtype=torch.uint8).repeat(ROWS * COLUMNS // 101 + 1)[: ROWS * COLUMNS]
    x[PLACES] = torch.tensor([201, 202, 203, 204], dtype=torch.uint8)
    return x.view(ROWS, COLUMNS)


def places(x):
    return torch.tensor(PLACES).to(x.device)


def write_to_the_end(x):
    x = x.clone()
    x[-1, 7:].add_(3)
    return x.view(-1).index_put_((places(x),), x.new_full((), 9))


CASES = {
    "pointwise": lambda x: x * 3 + 1,
    "broadcast": lambda x: x + x[-1] + x[:, -1:],
    "transpose": lambda x: x.t().contiguous(),
    "flip": lambda x: x.view(-1).flip(0),
    "cat": lambda x: torch.cat([x, x[:1]]),
    "pad": lambda x: F.pad(x, (1, 0), value=7),
    "far offset": lambda x: x.view(-1)[(1 << 31) - 2 :][:9] + 1,
    "long stride": lambda x: x.view(-1)[:: 1 << 31] + 1,
    "reduce all": lambda x: (x.amax(), x.sum(dtype=torch.uint8)),
    "reduce rows": lambda x: x.sum(1, dtype=torch.uint8),
    "reduce columns": lambda x: x.sum(0, dtype=torch.uint8),
    "argmax": lambda x: x.argmax(),
    "gather": lambda x: (x.view(-1)[places(x)], x.index_select(0, places(x) // COLUMNS)),
    "write": write_to_the_end,
}


@pytest.mark.parametrize("name", CASES)
def test_bytes(name, marked):
    got = CASES[name](marked.to("wick"))
    torch_wick.sync()
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert torch_wick.metrics()["fallbacks"] == {}
    want = CASES[name](marked)
    for ours, theirs in zip(*map(torch.utils._pytree.tree_leaves, (got, want)), strict=True):
        assert torch.equal(torch.from_dlpack(ours), theirs)


def test_a_count_beyond_32_bits(marked):
    assert (marked.to("wick") < 255).sum().item() == ROWS * COLUMNS


def test_a_product_with_a_huge_result():
    left, right = torch.randn(ROWS, 2).bfloat16(), torch.randn(2, COLUMNS).bfloat16()
    product = left.to("wick") @ right.to("wick")
    for rows in (slice(2), slice(-5, None)):
        assert_same(product[rows], left[rows] @ right)
    assert torch_wick.metrics()["kernel_launches"] > 0
