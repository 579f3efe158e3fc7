"""What each input of one of Dynamo's graphs is, and where AOTAutograd puts it."""

import re
from collections.abc import Sequence
from typing import Any

from torch import Tensor, fx, nn
from torch._functorch._aot_autograd.descriptors import (
    BufferAOTInput,
    ForwardTokenAOTInput,
    ParamAOTInput,
    PlainAOTInput,
)
from torch._functorch._aot_autograd.schemas import OutputType
from torch._guards import TracingContext

_REGISTERED = re.compile(r"\._(parameters|buffers)\[[^]]*]$")


def _is_weight(value: object, source: Any) -> bool:
    """Dynamo's own static inputs also take in plain attributes, and caches at a fixed address."""
    return isinstance(value, nn.Parameter) or bool(source and _REGISTERED.search(source.name))


def _merges_well(base: Tensor, use: Any, metadata: Any) -> bool:
    """In any other case AOTAutograd can find the wrong elements, for an input or for an output."""
    kinds = {output.output_type for output in metadata.output_info}
    returns_views = not kinds.isdisjoint((OutputType.alias_of_input, OutputType.is_input))
    is_plain = base.is_contiguous() and base.storage_offset() == 0
    return bool(is_plain) and not use.requires_grad and not returns_views


class Inputs:
    """A position counts the tensors that Dynamo made attributes, and then the arguments."""

    def __init__(self, module: nn.Module, examples: Sequence[Any]) -> None:
        attributes: dict[str, Tensor] = {
            **dict(module.named_parameters(remove_duplicate=False)),
            **dict(module.named_buffers(remove_duplicate=False)),
        }
        self.names, self.attributes = list(attributes), list(attributes.values())
        values = [*self.attributes, *examples]
        self.types = {i: type(value) for i, value in enumerate(values) if isinstance(value, Tensor)}
        sources: list[Any] = []
        if isinstance(module, fx.GraphModule):
            sources += map(getattr(module, "_param_name_to_source", {}).get, self.names)
            arguments = module.graph.find_nodes(op="placeholder")
            sources += [getattr(node, "_dynamo_source", None) for node in arguments]
        self._weights = {i for i, source in enumerate(sources) if _is_weight(values[i], source)}
        self.written: set[int] = set()
        # Whether AOTAutograd has replaced inputs that overlap by the memory that they share.
        self.are_merged = False
        self.are_merged_badly = False

    def _position(self, description: Any) -> int | None:
        while hasattr(description, "base"):  # Of a tensor subclass.
            description = description.base
        if isinstance(description, PlainAOTInput):
            return len(self.names) + description.idx
        if isinstance(description, ParamAOTInput | BufferAOTInput):
            return self.names.index(description.target)
        return None

    def _positions(self, forward: fx.GraphModule) -> dict[fx.Node, int | None]:
        return {
            node: self._position(node.meta["desc"])
            for node in forward.graph.find_nodes(op="placeholder")
            if not isinstance(node.meta["desc"], ForwardTokenAOTInput)
        }

    def note_writes(self, forward: fx.GraphModule) -> None:
        """Call it while AOTAutograd has that graph compiled."""
        metadata: Any = TracingContext.get().fw_metadata
        positions = self._positions(forward).items()
        for (node, position), use in zip(positions, metadata.input_info, strict=False):
            if position is None:
                self.are_merged = True
                self.are_merged_badly |= not _merges_well(node.meta["val"], use, metadata)
            elif use.mutates_data:
                self.written.add(position)

    def frozen(self, forward: fx.GraphModule) -> set[fx.Node]:
        """The parameters and buffers that the graph only reads."""
        constant = self._weights - self.written
        return {node for node, position in self._positions(forward).items() if position in constant}
