"""What a language model needs for each token: its cache, and one copy of its weights."""

import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same, check

pytestmark = pytest.mark.filterwarnings("ignore:wick. quantize left")


@pytest.fixture(autouse=True)
def inference(always):
    with torch.no_grad():
        yield


def attend(query, key, value, mask=None, **more):
    return F.scaled_dot_product_attention(query, key, value, mask, enable_gqa=True, **more)


@pytest.mark.parametrize(
    ("heads", "key_heads", "queries", "keys", "features", "dtype"),
    [
        (9, 3, 1, 1100, 64, torch.float32),
        (5, 1, 3, 37, 83, torch.float32),
        (4, 2, 1, 21, 128, torch.bfloat16),
        (2, 2, 7, 1, 5, torch.float64),
    ],
)
def test_few_queries(heads, key_heads, queries, keys, features, dtype):
    query = torch.randn(2, heads, queries, features, dtype=dtype)
    key, value = torch.randn(2, 2, key_heads, keys, features, dtype=dtype)
    mask = torch.rand(2, 1, queries, keys) < 0.7
    mask[0, 0, 0] = False
    check(lambda *each: (attend(*each), attend(*each[:3], is_causal=True)), query, key, value, mask)


@pytest.mark.parametrize("queries", [1, 20])
def test_the_unfilled_part_of_a_cache_is_not_read(queries):
    query, (key, value) = torch.randn(1, 2, queries, 8), torch.randn(2, 1, 2, 90, 8)
    mask = torch.arange(90) < torch.arange(34 - queries, 34)[:, None]
    want = attend(query, key, value, mask)
    key[:, :, 33:] = value[:, :, 33:] = torch.nan
    assert_same(attend(*(each.to("wick") for each in (query, key, value, mask))), want)
    assert_generated()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_repeated_heads_are_not_copied(dtype):
    def repeated(query, *cache):
        return attend(
            query, *(x[:, :, None].expand(-1, -1, 3, -1, -1).flatten(1, 2) for x in cache)
        )

    cache = [torch.randn(1, 2, 700, 16, dtype=dtype) for _ in range(2)]
    with torch_wick.profile() as report:
        check(repeated, torch.randn(1, 6, 1, 16, dtype=dtype), *cache)
    assert [each.extents for each in report.kernels if 700 in each.extents] == [[2, 3, 16, 700]]
    assert sum(each.bytes for each in report.kernels) < 2.2 * cache[0].nbytes


def grow(device, steps, after_each=lambda step, cache: cache):
    torch.manual_seed(0)
    cache, reads = torch.randn(2, 3, 50, 4).to(device), []
    for step in range(steps):
        cache = torch.cat([cache, *torch.randn(1 + step % 2, 2, 3, 1, 4).to(device)], -2)
        cache = after_each(step, cache)
        reads.append(cache[:, :, -9:].sum((0, 1, 2)).cpu())
    return cache, reads


def test_a_growing_cache_is_not_copied():
    with torch_wick.profile() as report:
        got = grow("wick", 60)
        torch_wick.sync()
    assert_generated()
    assert torch_wick.metrics()["compiles"] <= 4
    assert max(each.bytes / each.calls for each in report.kernels) < 2 * 3 * 20 * 4 * 4
    assert_same(got, grow("cpu", 60))


@pytest.mark.parametrize(
    "use",
    [
        lambda cache: cache.mul_(2),
        lambda cache: cache[:, 0].add_(1)._base,
        lambda cache: cache.cpu().to(cache.device),
        lambda cache: cache.flip(0),
        lambda cache: cache[:, :, 1:],
        lambda cache: cache + cache.median(),
    ],
)
def test_a_growing_cache_may_be_used_in_any_way(use):
    def after_each(step, cache):
        return use(cache) if step % 3 == 2 else cache

    assert_same(grow("wick", 5, after_each), grow("cpu", 5, after_each))


def test_earlier_lengths_that_are_held_stay_as_they_were():
    def history(device):
        kept = []

        def after_each(step, cache):
            kept.extend([cache] * (step % 2))
            return cache

        grow(device, 6, after_each)[0].zero_()
        return kept

    assert_same(history("wick"), history("cpu"))


def test_a_failure_beside_a_growing_cache_loses_nothing():
    cache, want = grow("wick", 3)[0], grow("cpu", 3)[0]
    cache = torch.cat([cache, cache[:, :, :1]], 2)
    with pytest.raises(IndexError):
        cache.flatten()[torch.tensor([10**6]).to("wick")].cpu()
    assert_same(cache, torch.cat([want, want[:, :, :1]], 2))


@pytest.mark.parametrize("form", ["float32", "bfloat16", "int8", "int4"])
def test_large_weights_are_held_once_and_come_back_whole(form):
    def held():
        return torch.wick.memory_allocated() - before

    outputs = {"float32": 1100, "bfloat16": 2100}.get(form, 4200) + 3
    model = nn.ModuleList([nn.Linear(2048, outputs) for _ in range(2)])
    dtype = getattr(torch, form) if "float" in form else torch.float32
    model = model.to(dtype) if "float" in form else torch_wick.quantize(model, form)
    x = torch.randn(3, 2048, dtype=dtype)
    want = [layer(x) for layer in model]
    plain = [getattr(layer.weight, "qdata", layer.weight).clone() for layer in model]

    before = torch.wick.memory_allocated()
    model.to("wick")
    loaded = held()
    for _ in range(2):
        torch_wick.reset_metrics()
        assert_same([layer(x.to("wick")) for layer in model], want)
        assert held() < 1.1 * loaded
    assert torch_wick.metrics()["recipes_run"] == 0
    assert_generated()

    weights = [getattr(layer.weight, "qdata", layer.weight) for layer in model]
    assert torch.equal(weights[0].cpu(), plain[0])
    weights[1][7:].zero_()
    assert torch.equal(weights[1].cpu(), F.pad(plain[1][:7], (0, 0, 0, outputs - 7)))
    assert_same(model[1](x.to("wick"))[:, 7:].cpu(), model[1].bias[7:].cpu().repeat(3, 1))


@pytest.mark.parametrize(("channels", "taps"), [(1500, 1), (500, 3)])
def test_the_large_weights_of_convolutions_are_held_once_too(channels, taps):
    model = nn.Sequential(*(nn.Conv2d(channels, channels, taps, padding="same") for _ in range(2)))
    x = torch.randn(1, channels, 12, 12)
    want, plain = model(x), model[1].weight.clone()
    before = torch.wick.memory_allocated()
    model.to("wick")
    loaded = torch.wick.memory_allocated() - before
    torch_wick.reset_metrics()
    assert_same(model(x.to("wick")), want)
    assert_generated()
    assert torch.wick.memory_allocated() - before < 1.25 * loaded
    assert torch.equal(model[1].weight.cpu(), plain)


def test_a_new_program_in_a_loop_does_not_unpack_the_weights():
    layers = nn.Sequential(*(nn.Linear(512, 512) for _ in range(20))).to("wick")
    x = torch.randn(1, 512).to("wick")
    with torch_wick.options(compile="auto"):
        for _ in range(6):
            layers(x).cpu()
        loaded = torch.wick.memory_allocated()
        torch_wick.reset_metrics()
        for _ in range(3):
            y = x
            for layer, function in zip(layers, itertools.cycle([torch.sin, torch.erf, F.silu])):
                y = function(layer(y))
            y.cpu()
    assert_generated()
    assert torch.wick.memory_allocated() < 1.1 * loaded
