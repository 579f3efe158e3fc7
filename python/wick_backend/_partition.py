"""Splits a joint graph into its forward and backward halves, with eager's random draws.

PyTorch's partitioners take a draw for a pure function, which they may drop, move or repeat.
"""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, fx
from torch._functorch import config
from torch._functorch.partitioners import (
    default_partition,
    min_cut_rematerialization_partition,
    must_recompute,
)
from torch._ops import OpOverload
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import CheckpointPolicy

from ._nodes import is_item, outputs_of

Halves = tuple[fx.GraphModule, fx.GraphModule]

# At a budget of exactly 0, PyTorch recomputes everything, even what it is told to save.
_LEAST_BUDGET = 1e-9


class DrawsDifferError(Exception):
    """The halves would not take eager's random numbers."""


def is_draw(node: fx.Node) -> bool:
    target = node.target
    if not isinstance(target, OpOverload) or torch.Tag.nondeterministic_seeded not in target.tags:
        return False
    names = (parameter.name for parameter in target._schema.arguments)
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    return "attention" not in target.name() or bool(given.get("dropout_p"))


def _region_budgets(module: fx.GraphModule) -> Iterator[tuple[dict[str, Any], str]]:
    """Each is an entry among a node's annotations."""
    for node in module.graph.nodes:
        notes = node.meta.get("custom") or {}
        yield from ((notes, key) for key in notes if "memory_budget" in str(key))


def has_budget(module: fx.GraphModule) -> bool:
    """For the memory of saved activations, set for the process or for a region of the graph."""
    return config.activation_memory_budget != 1 or any(_region_budgets(module))


def _result(draw: fx.Node) -> fx.Node:
    """Its only or its first tensor."""
    if isinstance(draw.meta["val"], Tensor):
        return draw
    with draw.graph.inserting_after(draw):
        first = draw.graph.call_function(operator.getitem, (draw, 0))
    first.meta = draw.meta | {"val": draw.meta["val"][0]}
    return first


def _splice_outputs(graph: fx.Graph, place: slice, nodes: list[fx.Node]) -> None:
    output, outputs = graph.output_node(), outputs_of(graph)
    outputs[place] = nodes
    output.args = (tuple(outputs),)
    if "desc" in output.meta:
        output.meta["desc"] = list(output.meta["desc"])
        output.meta["desc"][place] = [None] * len(nodes)


def _draws_by_half(joint: fx.Graph) -> tuple[list[fx.Node], list[fx.Node]]:
    """Tells the partitioner, too, where each belongs."""
    forward = {node for node in joint.nodes if node.meta.get("partitioner_tag") == "is_forward"}
    early, late = [], []
    for node in filter(is_draw, list(joint.nodes)):
        if forward and node not in forward:
            node.meta["partitioner_tag"] = "must_be_in_backward"
            late.append(node)
            continue
        # A checkpoint repeats a draw from the generator's state, which PyTorch can do on the CPU.
        if not (must_recompute(node) and tree_leaves(node.meta["val"])[0].is_cpu):
            for each in (node, *filter(is_item, node.users)):
                each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        early.append(node)
    return early, late


def _split(joint: fx.GraphModule, inputs: Any, may_draw: bool, **settings: Any) -> Halves:
    if not has_budget(joint):
        return default_partition(joint, inputs, **settings)
    budget = config.activation_memory_budget
    if may_draw:
        budget = budget or _LEAST_BUDGET
        for notes, key in _region_budgets(joint):
            notes[key] = notes[key] or _LEAST_BUDGET
    # To common subexpression elimination, two draws can be one.
    with config.patch(cse=False, activation_memory_budget=budget):
        return min_cut_rematerialization_partition(joint, inputs, **settings)


def partition(joint: fx.GraphModule, inputs: Any, num_fwd_outputs: int, **settings: Any) -> Halves:
    early, late = _draws_by_half(joint.graph)
    # As outputs, the draws stay in their halves whether or not anything uses them.
    results, total = num_fwd_outputs, len(outputs_of(joint.graph))
    _splice_outputs(joint.graph, slice(total, total), list(map(_result, late)))
    _splice_outputs(joint.graph, slice(results, results), list(map(_result, early)))
    # With this set, each half would keep every draw that it is able to make.
    with torch._inductor.config.patch(fallback_random=False):
        joint.graph.eliminate_dead_code()
        forward, backward = _split(
            joint, inputs, bool(early), num_fwd_outputs=results + len(early), **settings
        )
    _splice_outputs(forward.graph, slice(results, results + len(early)), [])
    _splice_outputs(backward.graph, slice(total - results, None), [])
    forward.recompile()
    backward.recompile()
    if [n.name for n in backward.graph.nodes if is_draw(n)] != [n.name for n in late]:
        raise DrawsDifferError
    return forward, backward
