"""Attention over a jagged batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from ._library import native
from ._patches import is_on_device


def _attend(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    from torch.nested._internal import sdpa

    query, key, value, attn_mask = sdpa._autocast(query, key, value, attn_mask)
    sdpa._validate_sdpa_input(query, key, value, attn_mask, dropout_p, is_causal, scale)
    results = [
        F.scaled_dot_product_attention(
            q[None],
            k[None],
            v[None],
            None,
            dropout_p,
            is_causal,
            scale=scale,
            enable_gqa=enable_gqa,
        )[0].transpose(0, 1)
        for q, k, v in zip(query.unbind(), key.unbind(), value.unbind(), strict=True)
    ]
    return torch.nested.nested_tensor_from_jagged(
        torch.cat(results),
        query.offsets(),
        min_seqlen=query._maybe_min_seqlen,
        max_seqlen=query._maybe_max_seqlen,
    ).transpose(1, 2)


def attend(
    original: Callable[..., Tensor], query: Any, key: Any, value: Any, *args: Any, **kwargs: Any
) -> Tensor:
    """Each sequence goes through the dense kernel, unless that would round otherwise."""
    if not is_on_device(query):
        return original(query, key, value, *args, **kwargs)
    is_by_heads = all(
        each.is_nested and each.dim() == 4 and each._ragged_idx == 2 and each.lengths() is None
        for each in (query, key, value)
    )
    if is_by_heads and not native.is_exact():
        return _attend(query, key, value, *args, **kwargs)
    return original(query.cpu(), key.cpu(), value.cpu(), *args, **kwargs).to(query.device)
