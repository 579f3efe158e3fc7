import math

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from oracle import check, with_gradients

# batch, query heads, key heads, queries, keys, features
SHAPES = [
    (1, 2, 2, 1, 37, 16),
    (2, 6, 2, 5, 130, 24),
    (1, 1, 1, 8, 1, 1),
    (2, 3, 3, 64, 64, 32),
    (1, 4, 2, 197, 197, 64),
    (3, 2, 1, 70, 301, 80),
    (1, 2, 2, 211, 50, 7),
]


def operands(batch, heads, key_heads, queries, keys, features, dtype=torch.float32):
    def projected(positions, count):
        return (
            torch.randn(batch, positions, count, features, dtype=dtype)
            .transpose(1, 2)
            .requires_grad_()
        )

    return projected(queries, heads), projected(keys, key_heads), projected(keys, key_heads)


attention = with_gradients(F.scaled_dot_product_attention)


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_agrees_both_ways(shape, is_causal):
    check(attention, *operands(*shape), is_causal=is_causal, enable_gqa=True)


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16])
def test_other_dtypes(dtype):
    check(attention, *operands(2, 2, 2, 40, 110, 20, dtype), scale=0.3)


@pytest.mark.parametrize("mask_shape", [(70, 203), (2, 1, 1, 203), (2, 3, 70, 203), (1, 3, 70, 1)])
def test_masks_that_hide_whole_rows_and_blocks(mask_shape):
    allowed = torch.rand(mask_shape) > 0.3
    if mask_shape[-1] > 1:
        allowed[..., :100] = False
    if mask_shape[-2] > 1:
        allowed[..., 3, :] = False
    check(attention, *operands(2, 3, 3, 70, 203, 16), attn_mask=allowed)


def test_scores_far_from_zero_and_a_nan():
    query, key, value = (
        t.detach().contiguous() for t in operands(1, 2, 2, 20, 300, 8, torch.float64)
    )
    query[0, 1, 4, 2] = torch.nan
    check(F.scaled_dot_product_attention, query * 40, key, value)


@pytest.mark.usefixtures("always")
def test_the_scores_never_reach_memory():
    query, key, value = (
        t.detach().to("wick").requires_grad_() for t in operands(1, 1, 1, 2048, 2048, 16)
    )
    with torch_wick.profile() as profile:
        F.scaled_dot_product_attention(query, key, value).square().sum().backward()
    assert 0 < sum(kernel.bytes for kernel in profile.kernels) < 2048 * 2048


def by_hand(adjust):
    def attend(query, key, value, bias, hidden):
        scores = adjust(query @ key.transpose(-2, -1), bias, hidden)
        return F.dropout(scores.softmax(-1), 0.1, training=False) @ value

    return attend


ADJUSTMENTS = {
    "none": lambda s, bias, hidden: s,
    "scaled": lambda s, bias, hidden: s / math.sqrt(16),
    "biased": lambda s, bias, hidden: s * 0.3 + bias,
    "bias first": lambda s, bias, hidden: (bias + s - 2) * -0.3,
    "hidden": lambda s, bias, hidden: (s * 0.25).masked_fill(hidden, -math.inf),
    "nearly hidden": lambda s, bias, hidden: (s * 0.25 + bias).masked_fill(hidden, -1e9),
    "replaced": lambda s, bias, hidden: torch.where(hidden, s * 0.25, 0.5),
}


def operands_by_hand(*batch):
    hidden = torch.rand(300, 410) > 0.7
    hidden[5] = True
    bias = torch.randn(*batch[:1], *[1] * len(batch), 410)
    return *(torch.randn(*batch, length, 16) for length in (300, 410, 410)), bias, hidden


@pytest.mark.parametrize("batch", [(), (3,), (2, 3)], ids=str)
@pytest.mark.parametrize("adjustment", ADJUSTMENTS)
def test_written_by_hand_it_gets_the_same_kernel(adjustment, batch):
    with torch_wick.profile() as profile:
        check(by_hand(ADJUSTMENTS[adjustment]), *operands_by_hand(*batch))
    assert sum(kernel.calls for kernel in profile.kernels if kernel.operations) == 1
    assert max(math.prod(k.extents) for k in profile.kernels if not k.operations) <= 3 * 300 * 410


@pytest.mark.parametrize(
    "adjust",
    [lambda s, bias, hidden: s.masked_fill(hidden, -30) * 0.5, lambda s, bias, hidden: s * bias],
)
def test_other_uses_of_the_scores_are_left_as_they_are(adjust):
    check(by_hand(adjust), *operands_by_hand(2))


def test_written_by_hand_it_has_gradients():
    *projections, bias, hidden = operands_by_hand(2, 2)
    attend = with_gradients(by_hand(ADJUSTMENTS["nearly hidden"]))
    check(attend, *(t.requires_grad_() for t in projections), bias, hidden)


def test_the_result_of_one_may_be_the_scores_of_the_next():
    def twice(query, key, value, other):
        return ((query @ key).softmax(-1) @ value).softmax(-1) @ other

    check(twice, *torch.randn(4, 16, 16))
