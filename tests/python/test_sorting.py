"""`sort`, `topk` and `multinomial`."""

import pytest
import torch

import torch_wick
from oracle import assert_generated, assert_same, check

SPECIAL = torch.tensor([0.0, -0.0, torch.inf, -torch.inf, torch.nan, -torch.nan, 1e-40, -1e-40])


def both_orders(x, dim=-1):
    return x.sort(dim=dim, stable=True), x.sort(dim=dim, descending=True, stable=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
def test_floats_are_sorted_with_eagers_bits_at_any_length(dtype):
    for length in 9, 40, 3001:
        x = torch.cat([torch.randn(2, length), SPECIAL.repeat(2, 2)], 1).to(dtype)
        check(both_orders, x[:, torch.randperm(length + 16)], numerics="exact")


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int32, torch.int64])
def test_equal_integers_keep_their_order(dtype):
    x = torch.randint(-3, 3, (700,)).to(dtype)
    if dtype.is_signed:
        x[5], x[6] = torch.iinfo(dtype).max, torch.iinfo(dtype).min
    check(both_orders, x, numerics="exact")


def test_any_axis_of_any_layout():
    x = torch.randn(3, 5, 4).permute(2, 0, 1)
    check(lambda x: [(x.sort(dim), x.argsort(dim), x.topk(2, dim)) for dim in range(3)], x)
    check(lambda x: (x.sort(), x.topk(1), x[None].topk(0), x.exp()), torch.tensor(2.0))


def test_topk_for_few_and_for_many():
    for length, k in (8, 2), (5003, 1), (5003, 50), (5003, 600), (5003, 5003):
        x = torch.randperm(3 * length).view(3, length) - 99.0
        check(lambda x, k=k: (x.topk(k), x.topk(k, largest=False)), x)


def test_topk_takes_the_first_of_equal_elements(always):
    x = torch.full((4000,), -torch.inf)
    x[3000], x[70] = 2, torch.nan
    torch_wick.reset_metrics()
    assert x.to("wick").topk(5).indices.tolist() == [70, 3000, 0, 1, 2]
    assert_generated()


def test_gradients():
    def slopes(x):
        (x.topk(3).values.square().sum() + x.sort().values.cumsum(1).sum()).backward()
        return x.grad

    check(slopes, torch.randn(4, 9, requires_grad=True))


def test_a_row_too_long_for_scratch_memory_is_a_library_call():
    check(lambda x: x.topk(3), torch.randperm(2**20 + 1), generated=False)
    assert "aten::topk" in torch_wick.metrics()["library_calls"]


@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("samples", [1, 4])
def test_multinomial_draws_eagers_samples_within_one_program(always, samples, compiles):
    def sample(logits):
        kept = logits.masked_fill(logits < logits.topk(20).values[:, -1:], -torch.inf)
        return kept.softmax(-1).multinomial(samples) + 1

    logits = torch.randn(6, 500)
    torch.manual_seed(1)
    want = sample(logits), torch.rand(2)
    torch.manual_seed(1)
    torch_wick.reset_metrics()
    got = torch.compile(sample, backend="wick")(logits) if compiles else sample(logits.to("wick"))
    assert_same((got, torch.rand(2)), want)
    counts = torch_wick.metrics()
    assert counts["executions"] == 1
    assert (counts["library_calls"], counts["fallbacks"]) == ({"aten::exponential_": 1}, {})


@pytest.mark.parametrize("row", [[0.0, 0.0], [1.0, -1.0], [1.0, torch.nan], [1.0, torch.inf]])
def test_multinomial_raises_eagers_error(always, row):
    weights = torch.tensor([[1.0, 2.0], row])
    with pytest.raises(RuntimeError) as eager:
        weights.multinomial(1)
    with pytest.raises(RuntimeError) as ours:
        weights.to("wick").multinomial(1).cpu()
    assert str(eager.value) in str(ours.value)
