"""What one node of an ATen graph is, and how to run it."""

import operator
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import OperatorBase, OpOverload
from torch.utils._pytree import tree_leaves, tree_map_only

from ._library import native
from ._strided_fills import filled_like

Values = dict[fx.Node, Any]

_NUMBERS = (int, float, torch.SymInt, torch.SymFloat, torch.SymBool, type(None))
_KNOWN_NAMESPACES = ("aten", "prims", "quantized_decomposed")
_NEVER_TRACED = {torch.Tag.data_dependent_output, torch.Tag.inplace_view}


def _is_plain(value: object) -> bool:
    if not isinstance(value, Tensor):
        return isinstance(value, _NUMBERS)
    is_dense = value.layout == torch.strided and not (value.is_nested or value.is_quantized)
    return is_dense and value.device.type == "cpu"


def _values_around(node: fx.Node) -> list[Any]:
    return tree_leaves([each.meta.get("val") for each in (node, *node.all_input_nodes)])


def outputs_of(graph: fx.Graph) -> list[Any]:
    outputs: Any = graph.output_node().args[0]
    return list(outputs)


def is_item(node: fx.Node) -> bool:
    """Whether it picks one of another node's results."""
    sources = [each.op for each in node.all_input_nodes]
    return node.target is operator.getitem and sources == ["call_function"]


def may_be_traced(node: fx.Node) -> bool:
    """Only a capture can tell for certain."""
    target = node.target
    if isinstance(target, OpOverload):
        is_builtin = target.namespace in _KNOWN_NAMESPACES or target is filled_like
        is_known = is_builtin and _NEVER_TRACED.isdisjoint(target.tags)
        return is_known and all(map(_is_plain, _values_around(node)))
    return not isinstance(target, OperatorBase) and all(
        isinstance(value, _NUMBERS) for value in _values_around(node)
    )


def sees_offsets(node: fx.Node) -> bool:
    """Whether its result can depend on where its operand starts in the storage."""
    name = str(node.target)
    return any(word in name for word in ("as_strided", "storage_offset", "view.dtype"))


def _operands(node: fx.Node, values: Values) -> tuple[Any, Mapping[str, Any]]:
    lookup = values.__getitem__
    return fx.map_arg(node.args, lookup), fx.map_arg(node.kwargs, lookup)


def run(node: fx.Node, values: Values) -> Any:
    """On PyTorch's own kernel."""
    target: Any = node.target
    if isinstance(target, OperatorBase) and not getattr(target, "is_view", False):
        native.count_fallback(target.name())
    args, kwargs = _operands(node, values)
    return target(*args, **kwargs)


def trace(node: fx.Node, values: Values, device: torch.device) -> Any:
    """On the stand-ins of a capture, which live on `device`. It raises if that cannot be done."""
    target: Any = node.target
    args, kwargs = _operands(node, values)
    if isinstance(target, OpOverload) and any(
        parameter.name == "device" and parameter.kwarg_only
        for parameter in target._schema.arguments
    ):
        kwargs = {**kwargs, "device": device}
    result = target(*args, **kwargs)
    for each in result if isinstance(result, list | tuple) else [result]:
        if isinstance(each, Tensor) and each.device.type != device.type:
            raise NotImplementedError(f"wick: {target} gave a tensor that is not traced")
    return result


def imitate(node: fx.Node, device: torch.device) -> Any:
    """A result without contents. It raises if the result's geometry is not known beforehand."""
    value = node.meta.get("val")
    for leaf in tree_leaves(value):
        if leaf is not None and (not isinstance(leaf, Tensor) or leaf._has_symbolic_sizes_strides):
            raise NotImplementedError(f"wick: the result of {node.target} is not known")
    empty = torch.ops.aten.empty_strided.default
    return tree_map_only(
        Tensor, lambda t: empty(t.shape, t.stride(), dtype=t.dtype, device=device), value
    )
