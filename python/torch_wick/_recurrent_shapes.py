"""Lets `torch.export` pass a recurrent layer without fixing its length."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table

aten = torch.ops.aten

_LAYERS = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


def _results(x: Tensor, first: Any, *settings: Any) -> tuple[Tensor, ...]:
    *_, is_bidirectional, is_batch_first = settings
    states = [first] if isinstance(first, Tensor) else first
    x = x.transpose(0, 1) if is_batch_first else x
    output = x.new_empty(*x.shape[:2], states[0].shape[2] * (1 + is_bidirectional))
    last = (state.new_empty(state.shape) for state in states)
    return output.transpose(0, 1) if is_batch_first else output, *last


@contextmanager
def recurrent_shapes() -> Iterator[None]:
    """The layers stay in the graph. But PyTorch finds their results' shapes by unrolling them."""
    places: list[tuple[Any, Any]] = [(decomposition_table, layer) for layer in _LAYERS]
    places += [(layer.py_kernels, _COMPOSITE) for layer in _LAYERS]
    originals = [table[key] for table, key in places]

    def install(kernels: list[Any]) -> None:
        for (table, key), kernel in zip(places, kernels, strict=True):
            table[key] = kernel
        for layer in _LAYERS:
            layer._dispatch_cache.clear()

    install([_results] * len(places))
    try:
        yield
    finally:
        install(originals)
