"""What a compiled graph assumes of a call, and Dynamo does not check."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Sequence
from operator import attrgetter, itemgetter
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch._C._functorch import peek_interpreter_stack
from torch.autograd import forward_ad
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from ._inputs import Inputs
from ._library import native

TRANSFORMED = "it is inside a transform of torch.func"
DUAL = "a tensor has a forward-mode tangent"
_OVERLAPPING = "an input that it writes overlaps another"
_OVERLAPPING_ANEW = "its inputs do not overlap as they did at its first call"
_CALL_SUBGRAPHS = ("cond", "invoke_subgraph", "map_impl", "scan", "while_loop")


def has_tangents(values: Iterable[object]) -> bool:
    return any(
        isinstance(value, Tensor) and forward_ad.unpack_dual(value).tangent is not None
        for value in values
    )


def _makes_duals(module: nn.Module) -> bool:
    graphs = (each.graph for each in module.modules() if isinstance(each, fx.GraphModule))
    return any("make_dual" in str(node.target) for graph in graphs for node in graph.nodes)


def has_unused_subgraph(module: nn.Module) -> bool:
    """AOTAutograd would drop it, and with it any random draws."""
    return any(
        not node.users and getattr(node.target, "__name__", None) in _CALL_SUBGRAPHS
        for each in module.modules()
        if isinstance(each, fx.GraphModule)
        for node in each.graph.nodes
    )


def _unwrapped(values: Iterable[Any]) -> Iterator[Tensor]:
    for value in values:
        if is_traceable_wrapper_subclass(value):
            yield from _unwrapped(getattr(value, name) for name in value.__tensor_flatten__()[0])
        elif isinstance(value, Tensor):
            yield value


def _inner_names(value: Any) -> Iterator[str]:
    """The dotted names of the plain tensors inside a subclass."""
    for name in value.__tensor_flatten__()[0]:
        inner = getattr(value, name)
        if is_traceable_wrapper_subclass(inner):
            yield from (f"{name}.{rest}" for rest in _inner_names(inner))
        elif isinstance(inner, Tensor):
            yield name


def _by_storage(values: Iterable[object]) -> list[dict[int, Tensor]]:
    groups: dict[int, dict[int, Tensor]] = {}
    for position, tensor in enumerate(_unwrapped(values)):
        if torch._C._has_storage(tensor):
            groups.setdefault(tensor.untyped_storage()._cdata, {})[position] = tensor
    return list(groups.values())


def share_storage(values: Iterable[object]) -> bool:
    return any(len(group) > 1 for group in _by_storage(values))


def _geometry(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.stride(), tensor.storage_offset(), tensor.requires_grad


def _sharing(group: dict[int, Tensor]) -> list[object]:
    """All that AOTAutograd builds into a graph when it merges these."""
    bases = [tensor if tensor._base is None else tensor._base for tensor in group.values()]
    return [
        (position, _geometry(tensor), _geometry(base), base is tensor, base is bases[0])
        for (position, tensor), base in zip(group.items(), bases, strict=True)
    ] + [bases[0].untyped_storage().nbytes()]


class Guards:
    def __init__(self, module: nn.Module, inputs: Inputs) -> None:
        self._makes_duals = _makes_duals(module)
        self._are_merged = inputs.are_merged
        self._first_sharing: list[list[object]] | None = None
        self._written = len(inputs.written)
        self._may_overlap = self._written > 0 and len(inputs.types) > 1
        if self._may_overlap:
            self._written_first = itemgetter(*inputs.written, *inputs.types.keys() - inputs.written)
        self._has_subclasses = not {Tensor, nn.Parameter}.issuperset(inputs.types.values())
        self._parts: list[tuple[int, Callable[[Any], Tensor] | None]] = []

    def objection(self, inputs: Sequence[Any]) -> str | None:
        """Why the graph would be wrong for this call, if it would."""
        if peek_interpreter_stack() is not None:
            return TRANSFORMED
        if forward_ad._current_level >= 0 and (self._makes_duals or has_tangents(inputs)):
            return DUAL
        if self._are_merged:
            return None if self._share_as_at_first(inputs) else _OVERLAPPING_ANEW
        return _OVERLAPPING if self._may_overlap and self._overlap(inputs) else None

    def _overlap(self, inputs: Sequence[Any]) -> bool:
        tensors, written = self._written_first(inputs), self._written
        if not self._has_subclasses:
            return bool(native.writes_overlap.default(tensors, written))
        with torch._C.DisableTorchFunction():
            # Dynamo's guards see to it that each subclass keeps its parts.
            self._parts = self._parts or [
                (position, attrgetter(name) if name else None)
                for position, each in enumerate(tensors)
                for name in (_inner_names(each) if is_traceable_wrapper_subclass(each) else [""])
            ]
            plain = [get(tensors[at]) if get else tensors[at] for at, get in self._parts]
            written = bisect_left(self._parts, written, key=itemgetter(0))
            return bool(native.writes_overlap.default(plain, written))

    def _share_as_at_first(self, inputs: Sequence[Any]) -> bool:
        groups = _by_storage(inputs)
        sharing = [_sharing(group) for group in groups if len(group) > 1]
        if self._first_sharing is None:
            self._first_sharing = sharing
        storages = [next(iter(group.values())).untyped_storage() for group in groups]
        wholes = [torch.empty(0, dtype=torch.uint8, device=s.device).set_(s) for s in storages]
        return sharing == self._first_sharing and not native.writes_overlap(wholes, len(wholes))
