"""One file serves every size in its declared ranges."""

import itertools

import pytest
import torch
import torch.nn.functional as F
import transformers
from torch import nn
from torch.export import Dim
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import torch_wick
from exporting import assert_agrees, convolutional, encoder
from report import distance

BATCH, LENGTH = Dim("batch", min=1, max=64), Dim("length", min=1, max=512)


def test_every_batch_of_a_convolutional_network(exports):
    model = convolutional()
    loaded = exports.load(model, torch.randn(2, 3, 36, 36), dynamic_shapes=[{0: BATCH}])
    for batch in (*range(1, 20), 33, 64):
        assert_agrees(loaded, model, torch.randn(batch, 3, 36, 36))


def test_sizes_of_an_image(exports):
    model, free = convolutional(), Dim.DYNAMIC(min=16, max=200)
    loaded = exports.load(model, torch.randn(1, 3, 50, 64), dynamic_shapes=[{2: free, 3: free}])
    for sides in itertools.product((16, 17, 23, 50, 97, 200), repeat=2):
        assert_agrees(loaded, model, torch.randn(1, 3, *sides))


def test_batches_and_lengths_of_a_transformer(exports):
    model = encoder()
    loaded = exports.load(model, torch.randint(50, (3, 17)), dynamic_shapes=[(BATCH, LENGTH)])
    for shape in [*itertools.product((1, 2, 3, 7), (1, 2, 3, 5, 16, 17, 64, 65, 512)), (64, 33)]:
        assert_agrees(loaded, model, torch.randint(50, shape))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: (x.mean(0), x.var(1), x.sum(), x.softmax(0)),
        lambda x: x @ x.t() / x.shape[1] ** 0.5,
        lambda x: torch.cat([x, x[1:], x[:1] * 2]).flatten().flip(0),
        lambda x: x.tril() + torch.arange(x.shape[1]) * x.shape[0],
        lambda x: (F.pad(x, (2, 1)).t().contiguous(), x[:, -1], x.shape[0] + 1),
        lambda x: F.avg_pool1d(x, 2).repeat(2, 1),
        lambda x: (x.argmax(1), x.cumsum(1), x.sort(1).values),
        lambda x: F.pad(x, (0, x.shape[1] % 2, x.shape[0] % 2, 0)).mean(1),
        lambda x: (x.roll(1, 1), F.pad(x[None], (1, 2), "circular"), torch.eye(x.shape[0])),
        lambda x: x * (x.shape[0] // 300 + 1) + (x.shape[1] % 32 == 0) + (x.shape[0] == x.shape[1]),
    ],
)
def test_operators_follow_their_sizes(exports, function):
    free = Dim.DYNAMIC(min=4, max=300)
    loaded = exports.load(function, torch.randn(9, 22), dynamic_shapes=[(free, free)])
    for shape in itertools.product((4, 5, 16, 31, 300), (4, 7, 32, 65, 300)):
        assert_agrees(loaded, function, torch.randn(shape))


def test_a_size_with_no_bounds_may_be_empty_or_large(exports):
    model = nn.Sequential(nn.Linear(16, 24), nn.Tanh())
    loaded = exports.load(model, torch.randn(5, 16), dynamic_shapes=[{0: Dim("rows")}])
    for rows in (0, 1, 2, 1000, 65536):
        assert_agrees(loaded, model, torch.randn(rows, 16))
    with pytest.raises(ValueError, match="from 0 to 65536, not 65537"):
        loaded(torch.randn(65537, 16))


def test_a_size_outside_its_range_names_the_input_the_axis_and_the_range(exports):
    def model(left, right):
        return left.view(2, -1, 2).sum(-1) + right[1:]

    n = Dim("n", min=2, max=10)
    loaded = exports.load(
        model, torch.randn(2, 8), torch.randn(5), dynamic_shapes=[{1: 2 * n}, {0: n + 1}]
    )
    assert_agrees(loaded, model, torch.randn(2, 20), torch.randn(11))
    for left, right, message in (
        (22, 12, "axis 1 of input 'left' must be from 4 to 20 in steps of 2, not 22"),
        (7, 4, "axis 1 of input 'left' must be from 4 to 20 in steps of 2, not 7"),
        (8, 2, "axis 0 of input 'right' must be from 3 to 11, not 2"),
        (8, 6, "axis 0 of input 'right' must be 5 to agree with axis 1 of 'left', not 6"),
    ):
        with pytest.raises(ValueError, match=message):
            loaded(torch.randn(2, left), torch.randn(right))


@pytest.mark.filterwarnings("ignore:wick. the file will refuse")
def test_images_with_no_bounds(exports):
    model = nn.Sequential(nn.Conv2d(3, 8, 3, 2, 1), nn.GroupNorm(2, 8), nn.MaxPool2d(2))
    shapes = [{2: Dim.AUTO, 3: Dim.AUTO}]
    loaded = exports.load(model, torch.randn(2, 3, 20, 28), dynamic_shapes=shapes)
    for sides in ((7, 9), (16, 15), (333, 40)):
        assert_agrees(loaded, model, torch.randn(2, 3, *sides))


def test_a_branch_that_tracing_did_not_take_is_noticed(exports):
    def attend(query, keys):
        return F.scaled_dot_product_attention(query, keys, keys, is_causal=bool(query.shape[1] > 1))

    query, keys = torch.randn(2, 4, 16), torch.randn(2, 8, 16)
    with pytest.raises(torch_wick.ExportError, match=r"for length = 1\..*narrow the range"):
        exports.write(attend, query, keys, dynamic_shapes=[{1: LENGTH}, None])


def test_a_size_that_changes_a_results_rank_is_refused(exports):
    with pytest.warns(UserWarning, match="will refuse sizes like batch = 1"):
        loaded = exports.load(lambda x: x.squeeze(), torch.randn(3, 4), dynamic_shapes=[{0: BATCH}])
    with pytest.raises(ValueError, match="batch = 1: a result then has another number of axes"):
        loaded(torch.randn(1, 4))


def test_a_scale_that_floats_round_unevenly_is_refused(exports):
    def shrink(x):
        return F.interpolate(x, scale_factor=0.7)

    x, length = torch.randn(1, 2, 21), Dim("length", min=10, max=200)
    assert shrink(torch.randn(1, 2, 90)).shape[2] == 62
    with pytest.raises((RuntimeError, ValueError), match=r"cannot follow|cannot test"):
        exports.write(shrink, x, dynamic_shapes=[{2: length}])


def test_each_unnamed_size_has_its_own_minimum(exports):
    def model(x, extra):
        return x.sum(1) + extra["bias"]

    one, two = Dim.DYNAMIC(min=1, max=9), Dim.DYNAMIC(min=2, max=9)
    shapes = {"extra": {"bias": [one]}, "x": {1: two, 0: one}}
    loaded = exports.load(model, torch.randn(3, 4), {"bias": torch.randn(3)}, dynamic_shapes=shapes)
    assert_agrees(loaded, model, torch.randn(1, 2), {"bias": torch.randn(1)})
    with pytest.raises(ValueError, match="axis 1 of input 'x' must be from 2 to 9, not 1"):
        loaded(torch.randn(2, 1), {"bias": torch.randn(2)})


def test_what_tracing_assumed_is_checked(exports):
    def model(x):
        return x.view(-1, 4).sum(1)

    loaded = exports.load(model, torch.randn(24), dynamic_shapes=[{0: Dim.AUTO}])
    assert_agrees(loaded, model, torch.randn(400))
    with pytest.raises(ValueError, match=r"cannot take x.shape\[0\] = 26: it needs"):
        loaded(torch.randn(26))


@pytest.mark.parametrize(("weights", "tolerance"), [(None, 1e-5), ("int8", 2e-2), ("int4", 2e-2)])
@pytest.mark.filterwarnings("ignore:wick. quantize left")
@torch.no_grad()
def test_a_language_model_decodes_with_its_cache_in_the_session(exports, weights, tolerance):
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "vocab_size": 96}
    config = transformers.LlamaConfig(num_attention_heads=4, num_key_value_heads=2, **shape)
    model = transformers.LlamaForCausalLM(config).eval()
    model = torch_wick.quantize(model, weights) if weights else model
    model.generation_config.cache_implementation = "static"
    decoder = TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=40)
    tokens, length = torch.randint(96, (1, 20)), Dim("length", min=1, max=32)
    loaded = exports.load(
        decoder,
        kwargs={"input_ids": tokens[:, :5], "cache_position": torch.arange(5)},
        dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
    )
    expected = model(tokens, use_cache=False).logits
    for start, end in itertools.pairwise((0, 11, 12, 13, 17, 18, 20)):
        logits = loaded(input_ids=tokens[:, start:end], cache_position=torch.arange(start, end))
        assert distance(logits, expected[:, start:end]) < tolerance
    with pytest.raises(IndexError, match="out of range"):
        loaded(input_ids=tokens[:, :4], cache_position=torch.arange(38, 42))
