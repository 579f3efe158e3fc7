"""Attention over a jagged batch."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor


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


def attend(original: Callable[..., Tensor], query: Any, *args: Any, **kwargs: Any) -> Tensor:
    """Each sequence goes through the dense kernel. Other forms need no help, or are refused."""
    is_by_heads = query.is_nested and query.dim() == 4 and query._ragged_idx == 2
    if is_by_heads and query.device.type == "wick" and query.lengths() is None:
        return _attend(query, *args, **kwargs)
    return original(query, *args, **kwargs)
