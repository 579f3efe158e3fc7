import pytest
import torch
import torch.nn.functional as F

import torch_wick
from operands import (
    DTYPES,
    LARGE,
    SMALL,
    cases,
    channels_last,
    check_fails,
    check_gradients,
    check_or_fails,
    scattered,
    values,
)
from oracle import check


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


def rows(i):
    """Distinct, for the writes whose outcome would otherwise depend on their order."""
    return 2 - torch.arange(2, device=i.device) * 2


ALL = slice(None)
# `i` has the shape of `x`, and holds 0, 1 and 2.
READS = {
    "rows": lambda x, i: x[i[0, 0, 0] % 2],
    "negative": lambda x, i: x[:, i[0, 0, :2, :2] - 3],
    "adjacent": lambda x, i: x[:, i[0, 0, :, :1], i[0, 1, 0]],
    "apart": lambda x, i: x[:, i[0, 0, 0], :, i[0, 1, 0].int()],
    "gather": lambda x, i: x.gather(1, i[:, :2, 1:]),
    "index_select": lambda x, i: x.index_select(2, i[0, 0, 0]),
    "take": lambda x, i: x.take(i[0] * 7 - 5),
    "embedding": lambda x, i: F.embedding(i[0, 0], x[0, 0], padding_idx=1),
}
WRITES = {
    "assign": lambda x, i: assigned(x, (ALL, rows(i)), x[:, :2]),
    "assign_number": lambda x, i: assigned(x, (ALL, i[0, 0, 0], ALL, i[0, 1, 0]), 1),
    "accumulate": lambda x, i: x.index_put((i[0, 0, 0, :3] % 2,), x[0], accumulate=True),
    "mask_number": lambda x, i: assigned(x, i == 1, 1),
    "mask_inner": lambda x, i: assigned(x, (ALL, i[0, :, :, 0] == 1), 1),
    "put": lambda x, i: x.put(i[0, 0, 0] - 1, x[0, 0, 0], accumulate=True),
    "scatter": lambda x, i: x.scatter(1, i[:, :1], x[:, 1:2]),
    "scatter_number": lambda x, i: x.scatter(-1, i[:, :2], 1),
    "scatter_add": lambda x, i: x.scatter_add(2, i[:, :, :4], x[:, :, :4]),
    "scatter_max": lambda x, i: x.scatter_reduce(1, i, x.flip(0), "amax", include_self=False),
    "scatter_mean": lambda x, i: x.scatter_reduce(1, i, x, "mean"),
    "index_add": lambda x, i: x.index_add(2, i[0, 0, 0, :4], x[:, :, :4], alpha=2),
    "index_copy": lambda x, i: x.index_copy(1, rows(i), x[:, :2]),
    "index_fill": lambda x, i: x.index_fill(-1, i[0, 0, 0] - 1, 1),
    "masked_scatter": lambda x, i: x.masked_scatter(i[0] == 1, x),
}
FORWARD_ONLY = {
    "last_write_wins": lambda x, i: x.scatter(1, i, x),
    "scatter_larger_source": lambda x, i: x.scatter_add(1, i[:1, :2, 1:], x),
    "scatter_multiply": lambda x, i: x.scatter(1, i, 2, reduce="multiply"),
    "scatter_product": lambda x, i: x.scatter_reduce(1, i, x, "prod", include_self=False),
    "index_reduce": lambda x, i: x.index_reduce(2, i[0, 0, 0, :5], x, "amin"),
    "index_fill_tensor": lambda x, i: x.index_fill(1, rows(i), x[0, 0, 0, 0]),
    "mask_rows": lambda x, i: assigned(x, i[..., 0] == 1, x[0, 0, 0]),
    "mask_accumulate": lambda x, i: x.index_put((i == 1,), x[0, 0, 0, 0], accumulate=True),
    "mask_values": lambda x, i: assigned(x, (ALL, torch.arange(3, device=i.device) != 1), x[:, :2]),
    "host_index": lambda x, i: x[:, [2, 0]],
    "no_indices": lambda x, i: assigned(x, i[0, 0, 0, :0], 1),
    "scalar_select": lambda x, i: x[0, 0, 0, 0].index_select(0, i[0, 0, 0, :1] * 0),
    "scalar_scatter": lambda x, i: x[0, 0, 0, 0].scatter_add(0, i[0, 0, 0, 0] * 0, x[1, 1, 1, 1]),
    "scalar_add": lambda x, i: x[0, 0, 0, 0].index_add(0, i[0, 0, 0, 0] * 0, x[1, 1, 1, 1]),
    "one_hot": lambda x, i: F.one_hot(i, 4),
}
# `x` is 3 by 4, and `i` is [0, 4].
INVALID = {
    "index": lambda x, i: x[:, i],
    "index_below": lambda x, i: x[-i],
    "float_index": lambda x, i: x[i.float()],
    "assign": lambda x, i: assigned(x, i, 1),
    "assign_shape": lambda x, i: assigned(x, i // 2, x),
    "assign_dtype": lambda x, i: x.index_put((i // 2,), x[0].double()),
    "mask_shape": lambda x, i: assigned(x, i > 0, 1),
    "mask_count": lambda x, i: assigned(x, x > 99, x[0]),
    "gather": lambda x, i: x.gather(1, i[None]),
    "index_select": lambda x, i: x.index_select(1, i),
    "take": lambda x, i: x.take(i * 3),
    "put": lambda x, i: x.put(i * 3, x[0, :2]),
    "scatter": lambda x, i: x.scatter(1, i[None], 1),
    "scatter_negative": lambda x, i: x.scatter_add(1, -i[None] // 4, x),
    "index_add": lambda x, i: x.index_add(0, i, x[:2]),
    "index_copy": lambda x, i: x.index_copy(0, i, x[:2]),
    "index_fill": lambda x, i: x.index_fill(1, i, 1),
    "masked_scatter": lambda x, i: x.masked_scatter(x < 99, x[0]),
    "one_hot": lambda x, i: F.one_hot(i, 4),
}


@cases(READS | WRITES)
def test_layouts_and_gradients(function):
    for make, shape in ((values, LARGE), (channels_last, SMALL), (scattered, SMALL)):
        check_gradients(function, make(*shape), torch.randint(3, shape))


@cases(READS | WRITES)
def test_dtypes(function):
    for dtype in DTYPES:
        check_or_fails(function, values(*SMALL, dtype=dtype), torch.randint(3, SMALL))


@cases(FORWARD_ONLY)
def test_other_forms(function):
    check(function, values(*SMALL), torch.randint(3, SMALL))


@pytest.mark.parametrize("name", ["apart", "scatter", "index_fill", "assign_number", "mask_number"])
def test_exact_numerics(name):
    check((READS | WRITES)[name], values(*SMALL), torch.randint(3, SMALL), numerics="exact")


@pytest.mark.parametrize("name", ["accumulate", "put"])
def test_exact_numerics_leaves_accumulating_to_pytorch(name):
    check(WRITES[name], values(*SMALL), torch.randint(3, SMALL), numerics="exact", generated=False)
    assert any("put" in called for called in torch_wick.metrics()["library_calls"])


@cases(INVALID)
def test_invalid(function):
    check_fails(function, values(3, 4), torch.tensor([0, 4]))


@pytest.mark.parametrize("shape", [(900, 333), (3, 500, 70), (4000, 9)], ids=str)
def test_threads_share_the_adding_of_repeated_rows(shape):
    rows = torch.randint(shape[-2] // 8, shape[-2:-1])
    check(torch.index_add, torch.randn(shape), -2, rows, torch.randn(shape))
