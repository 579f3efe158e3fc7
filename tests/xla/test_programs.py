"""What reaches XLA, and what it answers."""

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from oracle import check, with_gradients

DTYPES = [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64]
DTYPES += [torch.float16, torch.bfloat16, torch.float32, torch.float64]


def leaf(*shape):
    return torch.randn(*shape, requires_grad=True)


CONVOLUTIONS = {
    "1-D": (lambda x, w: F.conv1d(x, w, padding=1), (2, 4, 9), (6, 4, 3)),
    "padded": (lambda x, w: F.conv2d(x, w, padding=1), (2, 4, 9, 8), (6, 4, 3, 3)),
    "strided": (lambda x, w: F.conv2d(x, w, stride=2, padding=1), (2, 4, 9, 8), (6, 4, 3, 3)),
    "dilated": (lambda x, w: F.conv2d(x, w, dilation=2), (2, 4, 9, 8), (6, 4, 3, 2)),
    "grouped": (lambda x, w: F.conv2d(x, w, groups=2), (2, 4, 9, 8), (6, 2, 3, 3)),
    "depthwise": (lambda x, w: F.conv2d(x, w, padding=2, groups=4), (2, 4, 9, 8), (4, 1, 5, 5)),
    "3-D": (lambda x, w: F.conv3d(x, w, stride=2), (2, 3, 7, 6, 5), (4, 3, 3, 2, 2)),
    "transposed": (lambda x, w: F.conv_transpose2d(x, w, stride=2), (2, 4, 5, 6), (4, 3, 3, 3)),
    "transposed 3-D": (
        lambda x, w: F.conv_transpose3d(x, w, stride=2),
        (1, 2, 3, 4, 3),
        (2, 3, 2, 2, 2),
    ),
}


@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_a_convolution_and_its_gradients_stay_convolutions(name, stablehlo):
    function, *shapes = CONVOLUTIONS[name]
    check(with_gradients(function), *(leaf(*shape) for shape in shapes))
    assert stablehlo().count("stablehlo.convolution") >= 3
    assert not any(op in stablehlo() for op in ("dot_general", "gather", "scatter"))


POOLS = {
    "tiling": (lambda x: F.max_pool2d(x, 2), (2, 3, 8, 6)),
    "overlapping": (lambda x: F.max_pool2d(x, 3, 2, 1, return_indices=True), (2, 3, 9, 8)),
    "dilated": (lambda x: F.max_pool2d(x, 2, 1, dilation=2), (3, 7, 8)),
    "mean": (lambda x: F.avg_pool2d(x, 3, 2, 1, ceil_mode=True), (2, 3, 8, 9)),
    "1-D": (lambda x: F.avg_pool1d(x, 3, 1), (2, 3, 10)),
    "3-D": (lambda x: F.max_pool3d(x, 3, 2), (1, 2, 7, 6, 5)),
}


@pytest.mark.parametrize("name", POOLS)
def test_a_pool_is_a_reduce_window(name, stablehlo):
    function, shape = POOLS[name]
    check(function, torch.randn(shape))
    assert "stablehlo.reduce_window" in stablehlo()
    assert "gather" not in stablehlo()
    check(with_gradients(function), leaf(*shape))


def test_maps_stay_channels_last_between_convolutions(stablehlo):
    def network(x, first, second):
        return F.conv2d(F.max_pool2d(F.conv2d(x, first, padding=1).relu(), 2), second)

    check(network, torch.randn(2, 3, 12, 12), torch.randn(5, 3, 3, 3), torch.randn(4, 5, 3, 3))
    # The input, the two weights and the result.
    assert stablehlo().count("stablehlo.transpose") == 4


@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"enable_gqa": True}])
def test_attention(options):
    heads = 2 if "enable_gqa" in options else 4
    attend = with_gradients(lambda *qkv: F.scaled_dot_product_attention(*qkv, **options))
    check(attend, leaf(2, 4, 9, 8), leaf(2, heads, 11, 8), leaf(2, heads, 11, 8))


def test_a_query_that_may_attend_to_nothing_gives_zeros():
    mask = torch.rand(9, 9) < 0.5
    mask[3] = False
    attend = with_gradients(F.scaled_dot_product_attention)
    check(attend, leaf(1, 2, 9, 4), leaf(1, 2, 9, 4), leaf(1, 2, 9, 4), mask)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_cast(dtype):
    x = (torch.arange(12.0) * 7.3).to(dtype)
    check(lambda x: [x.flip(0).to(other) for other in DTYPES], x)


def test_a_round_trip_through_16_bits_still_rounds():
    x = torch.randn(100)
    for dtype in (torch.float16, torch.bfloat16):
        assert torch.equal(x.to("wick").to(dtype).float().cpu(), x.to(dtype).float())


def test_extremes_keep_nan():
    x = torch.tensor([1.0, torch.nan, -2.0])
    check(lambda x: (x.relu(), x.amax(), torch.minimum(x, x.flip(0)), x.clamp(-1, 0)), x)


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[5:29].view(4, 6).t(),
        lambda x: x[1:50].view(7, 7).diagonal(1),
        lambda x: x[3:].unfold(0, 5, 2),
        lambda x: x.as_strided((3, 4), (13, 3), 7),
        lambda x: x[7::5].expand(3, -1),
    ],
)
def test_reading_any_view(view):
    check(lambda x: view(x) * 2, torch.randn(61))


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[5:29].view(4, 6).t(),
        lambda x: x[1:50].view(7, 7).diagonal(1),
        lambda x: x.as_strided((3, 4), (13, 3), 7),
        lambda x: x[40:50:3],
    ],
)
def test_writing_any_view(view):
    check(lambda x: view(x).mul_(-3), torch.randn(61))


def test_exact_numerics_runs_on_pytorchs_kernels():
    tiny = torch.tensor([1e-40, 3e-39])
    check(lambda x: x * 2 + x, tiny, numerics="exact", generated=False)
    assert set(torch_wick.metrics()["library_calls"]) == {"aten::mul.Tensor", "aten::add.Tensor"}


def test_verify_checks_the_accelerators_programs():
    model = torch.nn.Sequential(torch.nn.Linear(5, 7), torch.nn.GELU()).to("wick")
    with torch_wick.verify() as report:
        model(torch.randn(3, 5).to("wick")).sum().backward()
    assert report.operators > 0
    with pytest.raises(torch_wick.VerificationError), torch_wick.verify(tolerance=0):
        (torch.full((4,), 1e-40).to("wick") * 2).cpu()


def test_explain_names_the_extent_that_changed():
    with torch_wick.explain() as report:
        for length in (11, 13):
            torch.ones(length, 3).to("wick").cosh().cpu()
    assert torch_wick.metrics()["compiles"] == 2
    assert "went from f32[11, 3] to f32[13, 3]" in " ".join(str(report).split())


def test_torch_compile_stays_on_the_cpu():
    x = torch.randn(4, 5)
    got = torch.compile(lambda x: x.sin() @ x.t(), backend="wick")(x)
    torch.testing.assert_close(got, x.sin() @ x.t())
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert torch_wick.metrics()["transferred_bytes"] == 0


def test_a_recurrent_layer_and_its_gradients():
    def layer(x, h, c, *weights):
        return torch.lstm(x, (h, c), weights, False, 1, 0.0, True, True, False)

    weights = [leaf(20, width) for width in (3, 5, 3, 5)]
    check(with_gradients(layer), leaf(6, 2, 3), leaf(2, 2, 5), leaf(2, 2, 5), *weights)


def test_a_product_by_groups_of_rows():
    check(
        lambda rows, weights, ends: F.grouped_mm(rows, weights.mT, offs=ends),
        torch.randn(9, 4),
        torch.randn(3, 8, 4),
        torch.tensor([2, 2, 9], dtype=torch.int32),
    )
