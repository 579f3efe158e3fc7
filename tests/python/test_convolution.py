import copy
import random

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same, check, with_gradients

convolution = with_gradients(torch.convolution)


def placed(draw, shape, dtype):
    """Random values in a random layout, at a random offset."""
    axes = list(range(len(shape)))
    order = (
        draw.choice([axes, [0, *axes[2:], 1], draw.sample(axes, len(axes))]) if axes[1:] else axes
    )
    offset = draw.randrange(16)
    values = torch.randn(offset + torch.Size(shape).numel(), dtype=dtype)[offset:]
    values = values.view([shape[axis] for axis in order]).permute([order.index(a) for a in axes])
    return values.detach().requires_grad_()


def drawn_call(seed):
    draw = random.Random(seed)
    space = draw.choice([1, 2, 2, 2, 3])
    dtype = draw.choice([torch.float32] * 5 + [torch.float64, torch.bfloat16])
    groups, inputs, outputs = draw.choice(
        [
            (1, 3, 20),
            (1, 17, 35),
            (1, 32, 70),
            (1, 1, 1),
            (2, 5, 3),
            (21, 1, 1),
            (80, 1, 1),
            (4, 1, 2),
        ]
    )
    transposed = draw.random() < 0.3

    def each(*choices):
        return [draw.choice(choices) for _ in range(space)]

    window, stride, dilation = each(1, 2, 3, 3, 5), each(1, 1, 2, 3), each(1, 1, 1, 2)
    padding = [draw.randrange((k - 1) * d // 2 + 1) for k, d in zip(window, dilation, strict=True)]
    extra = [draw.randrange(s) if transposed else 0 for s in stride]
    sizes = [
        (k - 1) * d + 1 + draw.randrange(40 // space**2)
        for k, d in zip(window, dilation, strict=True)
    ]
    channels = [groups * inputs, outputs] if transposed else [groups * outputs, inputs]
    x = placed(draw, [draw.choice([1, 2, 4]), groups * inputs, *sizes], dtype)
    bias = placed(draw, [groups * outputs], dtype) if draw.random() < 0.7 else None
    return (
        x,
        placed(draw, channels + window, dtype),
        bias,
        stride,
        padding,
        dilation,
        transposed,
        extra,
        groups,
    )


@pytest.mark.parametrize("seed", range(80))
def test_drawn_configurations_layouts_and_offsets(seed):
    check(convolution, *drawn_call(seed))


@pytest.mark.parametrize(
    ("batch", "inputs", "outputs", "height", "width"),
    [(1, 64, 64, 28, 28), (3, 45, 70, 15, 18), (16, 96, 128, 4, 4), (2, 256, 32, 9, 31)],
)
def test_sizes_that_suit_winograd(batch, inputs, outputs, height, width):
    x = torch.randn(batch, inputs, height, width, requires_grad=True)
    weight = torch.randn(outputs, inputs, 3, 3, requires_grad=True)
    check(convolution, x, weight, None, [1, 1], [1, 1], [1, 1], False, [0, 0], 1)


@pytest.mark.parametrize(
    ("inputs", "window", "stride"),
    [
        *(
            (100, window, 1)
            for window in [(1, 7), (7, 1), (5, 5), (3, 5), (2, 2), (3,), (5,), (7,)]
        ),
        (100, (4, 4), 2),
        (100, (10,), 2),
        (3, (7, 7), 2),
        (3, (11, 11), 4),
    ],
    ids=str,
)
def test_other_windows_that_suit_winograd(inputs, window, stride):
    space = len(window)
    x = torch.randn(
        3, inputs, *((17 * stride, 19 * stride + 1) if space == 2 else (301,)), requires_grad=True
    )
    weight = torch.randn(130, inputs, *window, requires_grad=True)
    ones, padding = [1] * space, [taps // 2 for taps in window]
    check(convolution, x, weight, None, [stride] * space, padding, ones, False, [0] * space, 1)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("sizes", "window", "stride", "padding", "dilation", "groups"),
    [
        # Many phases.
        ([70, 45], [16, 16], [16, 16], [0, 0], [1, 1], 1),
        ([30, 27], [7, 9], [4, 4], [2, 6], [1, 1], 2),
        ([30, 27], [8, 8], [4, 4], [2, 2], [1, 1], 4),
        ([90], [25], [12], [30], [1], 1),
        ([9, 8, 10], [3, 4, 3], [3, 3, 2], [1, 1, 0], [1, 1, 1], 1),
        ([40, 37], [3, 1], [8, 5], [1, 0], [1, 1], 1),
        ([40, 37], [5, 3], [4, 6], [3, 1], [3, 2], 2),
        # Mostly padding.
        ([6, 5], [3, 3], [1, 1], [20, 20], [20, 20], 1),
        ([6, 5], [3, 3], [1, 2], [19, 9], [1, 1], 2),
        ([6, 5], [3, 4], [30, 9], [60, 40], [30, 11], 1),
        ([6, 5], [2, 3], [1, 1], [20, 1], [40, 1], 4),
        ([2, 1], [7, 3], [1, 2], [3, 1], [1, 1], 1),
        ([3, 4], [9, 8], [4, 5], [11, 4], [1, 1], 1),
        ([3, 8], [20, 19], [1, 2], [9, 9], [1, 1], 1),
        ([3, 4], [1, 2], [7, 9], [5, 13], [1, 1], 1),
    ],
    ids=str,
)
def test_long_strides_and_wide_padding(
    sizes, window, stride, padding, dilation, groups, transposed
):
    space = len(sizes)
    wide = torch.randn(2, 4, *sizes)
    weight = torch.randn(12, 4 // groups, *window, requires_grad=True)
    geometry = stride, padding, dilation
    narrow = torch.convolution(wide, weight, None, *geometry, False, [0] * space, groups).detach()
    extra = [
        (n + 2 * p - d * (k - 1) - 1) % s
        for n, k, s, p, d in zip(sizes, window, *geometry, strict=True)
    ]
    x, bias = (narrow, torch.randn(4)) if transposed else (wide, torch.randn(12))
    output_padding = extra if transposed else [0] * space
    check(
        convolution, x.requires_grad_(), weight, bias, *geometry, transposed, output_padding, groups
    )


@pytest.mark.parametrize("window", [3, 128])
def test_a_long_stride_makes_few_kernels(window):
    x = torch.randn(1, 2, 300, 260, requires_grad=True)
    weight = torch.randn(4, 2, window, window)
    check(convolution, x, weight, None, [128, 128], [0, 0], [1, 1], False, [0, 0], 1)
    assert torch_wick.metrics()["kernel_launches"] < 20


FAR = {"padding": 2000, "dilation": 2000}
SKIPS_PADDING = {
    "convolution": lambda x, w: F.conv2d(x, w, **FAR),
    "strided": lambda x, w: F.conv2d(x, w, stride=1000, padding=2000, dilation=1000),
    "transposed": lambda x, w: F.conv_transpose2d(x, w, **FAR),
    "unfold": lambda x, w: F.unfold(x * w.sum(), 3, **FAR),
    "max pool": lambda x, w: F.max_pool2d(x * w.sum(), 4001, 1, 2000),
    "average pool": lambda x, w: F.avg_pool2d(x * w.sum(), 4001, 1000, 2000, divisor_override=1),
}


@pytest.mark.parametrize("name", SKIPS_PADDING)
def test_padding_that_is_skipped_takes_no_memory(name):
    x = torch.randn(1, 4, 16, 16, requires_grad=True)
    weight = torch.randn(4, 4, 3, 3, requires_grad=True)
    torch.accelerator.empty_cache()
    torch.accelerator.reset_peak_memory_stats()
    before = torch.accelerator.memory_allocated()
    check(with_gradients(SKIPS_PADDING[name]), x, weight)
    assert torch.accelerator.max_memory_allocated() - before < 8 << 20


@pytest.mark.usefixtures("always")
def test_odd_and_even_sizes_soon_share_one_program():
    """Each stride doubles the ways in which the sizes can be odd or even."""
    model = nn.Sequential(
        nn.Conv2d(3, 96, 7, 2, 3),
        nn.MaxPool2d(3, 2, 1),
        nn.Conv2d(96, 96, 5, 2),
        nn.Conv2d(96, 96, 4, 2),
    ).requires_grad_(False)
    moved = copy.deepcopy(model).to("wick")
    for size in range(24):
        x = torch.randn(2, 3, 100 + size, 300 + 5 * size + size // 2)
        assert_same(moved(x.to("wick")), model(x))
    assert_generated()
    assert torch_wick.metrics()["compiles"] <= 4


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("convolve", [F.conv1d, F.conv_transpose1d])
@pytest.mark.parametrize(
    ("shape", "strides"), [((3, 4, 1), (4, 1, 4)), ((3, 1, 5), (5, 1, 1)), ((1, 4, 1), (4, 1, 4))]
)
def test_a_contiguous_row_may_look_channels_last(shape, strides, convolve, dtype):
    x = torch.randn(shape, dtype=dtype).as_strided(shape, strides).requires_grad_()
    channels = shape[1]
    weight = torch.randn(
        (2, channels, 3) if convolve is F.conv1d else (channels, 2, 3), dtype=dtype
    )
    padding = 2 if convolve is F.conv1d else 0
    check(with_gradients(convolve), x, weight.requires_grad_(), padding=padding)
