"""Runs Dynamo's graph as eager would have run the code that it came from."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._higher_order_ops.wrap import tag_activation_checkpoint
from torch.utils.checkpoint import checkpoint, noop_context_fn

from ._library import EAGER_CALL, native


def _checkpoint(body: fx.GraphModule, *arguments: Any, **settings: Any) -> Any:
    context_fn = body.meta.get("_checkpoint_context_fn", noop_context_fn)
    settings |= {"use_reentrant": False, "context_fn": context_fn}
    return checkpoint(body, *arguments, **settings)


def restore_checkpoints(module: nn.Module) -> None:
    """Dynamo's form of one leaves it to AOTAutograd to repeat the random draws."""
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            nodes = each.graph.find_nodes(op="call_function", target=tag_activation_checkpoint)
            for node in nodes:
                node.target = _checkpoint
            if nodes:
                each.recompile()


class EagerGraph:
    """Make it once AOTAutograd has finished with the module."""

    def __init__(self, module: nn.Module, attributes: Sequence[str]) -> None:
        restore_checkpoints(module)
        self._module, self._attributes = module, attributes

    def run(self, reason: str, inputs: Sequence[Any]) -> Any:
        """`inputs` starts with the values of the attributes. `reason` is for the diagnostics."""
        native.count_fallback(f"{EAGER_CALL}: {reason}")
        if not self._attributes:
            return self._module(*inputs)
        attributes = dict(zip(self._attributes, inputs, strict=False))
        arguments = tuple(inputs[len(attributes) :])
        return torch.func.functional_call(self._module, attributes, arguments, tie_weights=False)
