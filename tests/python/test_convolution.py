import copy
import random

import pytest
import torch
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
