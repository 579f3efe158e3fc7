"""Makes AOTAutograd record the operators that eager calls.

While it traces, PyTorch replaces some operators by Python versions, whatever table it is given.
Those round differently, and are harder to generate good code for.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import fx, nn
from torch._C import DispatchKey
from torch._ops import OpOverload

_KEYS = (DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd)
_AT_ANY_SHAPE = ("dropout",)
# Only the Python versions of these accept symbolic shapes.
_AT_FIXED_SHAPES = (
    "hardshrink",
    "matmul",
    "multi_margin_loss",
    "multilabel_margin_loss_forward",
    "upsample_linear1d",
    "upsample_bilinear2d",
    "upsample_bicubic2d",
    "upsample_trilinear3d",
    *(f"upsample_nearest{rank}d" for rank in (1, 2, 3)),
    *(f"_upsample_nearest_exact{rank}d" for rank in (1, 2, 3)),
)


def _overloads(names: tuple[str, ...]) -> list[OpOverload]:
    packets = [getattr(torch.ops.aten, name) for name in names]
    return [getattr(packet, overload) for packet in packets for overload in packet.overloads()]


def _has_symbols(module: nn.Module) -> bool:
    graphs = (each.graph for each in module.modules() if isinstance(each, fx.GraphModule))
    values = (node.meta.get("example_value") for graph in graphs for node in graph.nodes)
    return any(
        isinstance(value, torch.SymInt)
        or (isinstance(value, torch.Tensor) and value._has_symbolic_sizes_strides)
        for value in values
    )


@contextmanager
def eager_operators(module: nn.Module) -> Iterator[None]:
    """Sets the Python versions aside. Dynamo's lock keeps other compilations from seeing that."""
    operators = _overloads(_AT_ANY_SHAPE + (() if _has_symbols(module) else _AT_FIXED_SHAPES))
    hidden = [
        (operator, key, operator.py_kernels.pop(key))
        for operator in operators
        for key in _KEYS
        if key in operator.py_kernels
    ]
    for operator in operators:
        operator._dispatch_cache.clear()
    try:
        yield
    finally:
        for operator, key, kernel in hidden:
            operator.py_impl(key)(kernel)
