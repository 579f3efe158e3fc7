"""Runs an ATen graph as a few segments, each of which is one call into C++.

A segment is captured once for each set of input geometries, by making its calls on stand-ins that
record as the device's tensors do. A node that cannot be recorded splits its segment for good.
"""

import itertools
import threading
import weakref
from collections.abc import Collection, Sequence
from operator import attrgetter
from typing import Any

import torch
from torch import fx

from . import _nodes
from ._library import native
from ._nodes import Values, is_item

# Frozen weights have one stand-in for all graphs, and it can be in one capture at a time.
_capturing = threading.RLock()
_watched_weights: "weakref.WeakSet[torch.UntypedStorage]" = weakref.WeakSet()


def _forget_at_death(weight: object) -> None:
    """Dynamo keeps a graph for good, but packed weights must die with their model."""
    if not isinstance(weight, torch.Tensor) or not torch._C._has_storage(weight):
        return
    if (storage := weight.untyped_storage()) not in _watched_weights:
        _watched_weights.add(storage)
        weakref.finalize(storage, native.forget_weight, storage._cdata).atexit = False


class _Step:
    """Consecutive nodes, which run one by one."""

    def __init__(self, nodes: Sequence[fx.Node], program: "Program") -> None:
        self.nodes = nodes
        self.parts: list[_Step] = []
        own, end = set(nodes), program.positions[nodes[-1]]
        operands = dict.fromkeys(each for node in nodes for each in node.all_input_nodes)
        self.inputs = [node for node in operands if node not in own]
        self.outputs = [node for node in nodes if program.last_uses[node] > end]
        self.expired = [node for node in self.inputs if program.last_uses[node] <= end]
        self._drops: dict[int, list[fx.Node]] = {}
        for node in own.difference(self.outputs):
            position = program.last_uses[node] - program.positions[nodes[0]]
            self._drops.setdefault(position, []).append(node)

    def run(self, values: Values, program: "Program") -> bool:
        """Returns false, having done nothing, if `parts` are to run in its place."""
        for position, node in enumerate(self.nodes):
            values[node] = _nodes.run(node, values)
            for dropped in self._drops.get(position, ()):
                del values[dropped]
        return True


class _Segment(_Step):
    def __init__(self, nodes: Sequence[fx.Node], program: "Program") -> None:
        super().__init__(nodes, program)
        self._is_frozen = [node in program.frozen for node in self.inputs]
        self._native = native.make_segment(self._is_frozen, program.sees_offsets, *program.changes)

    def run(self, values: Values, program: "Program") -> bool:
        arguments = [values[node] for node in self.inputs]
        while (results := native.run_segment.default(self._native, arguments)) is None:
            with _capturing, torch._C.DisableTorchFunction():
                refused = self._capture(arguments)
            if refused is None:
                return super().run(values, program)
            if refused:
                self.parts = program.split(self.nodes, refused)
                return False
        values.update(zip(self.outputs, results, strict=True))
        return True

    def _capture(self, arguments: list[Any]) -> set[fx.Node] | None:
        """Gives the nodes that cannot be traced, or None if these arguments cannot be."""
        for weight in itertools.compress(arguments, self._is_frozen):
            _forget_at_death(weight)
        stand_ins = native.begin_capture(self._native, arguments)
        if stand_ins is None:
            return None
        outputs = None
        try:
            values = dict(zip(self.inputs, stand_ins, strict=True))
            refused = self._trace(values)
            if not refused:
                outputs = [values[node] for node in self.outputs]
            return refused
        finally:
            native.end_capture(self._native, outputs)

    def _trace(self, values: Values) -> set[fx.Node]:
        device = torch.device(torch._C._get_privateuse1_backend_name(), 0)
        refused = set()
        for node in self.nodes:
            try:
                values[node] = _nodes.trace(node, values, device)
            except Exception:  # noqa: BLE001  If the call is wrong, running it says so again.
                refused.add(node)
                try:
                    # Going on finds the other refusals in the same pass.
                    values[node] = _nodes.imitate(node, device)
                except NotImplementedError:
                    break
        return refused


def _calls(graph: fx.Graph) -> list[fx.Node]:
    """In order, but with items right behind their tuple, so that no tuple crosses two steps."""
    calls = []
    pending = [n for n in reversed(graph.nodes) if n.op == "call_function" and not is_item(n)]
    while pending:
        calls.append(node := pending.pop())
        pending += [user for user in node.users if is_item(user)]
    return calls


class Program:
    _boxed_call = True  # AOTAutograd then passes a list, and lets it be emptied.

    def __init__(
        self, module: fx.GraphModule, changes: tuple[Any, ...], frozen: Collection[fx.Node]
    ) -> None:
        graph = module.graph
        self._inputs = graph.find_nodes(op="placeholder")
        self._constants = {
            node: attrgetter(node.target)(module) for node in graph.find_nodes(op="get_attr")
        }
        self._outputs = _nodes.outputs_of(graph)
        calls = _calls(graph)

        self.changes = changes
        self.frozen = frozen
        self.sees_offsets = any(map(_nodes.sees_offsets, calls))
        self.positions = {node: i for i, node in enumerate([*calls, graph.output_node()])}
        self.last_uses = {
            node: max(
                (self.positions[user] for user in node.users), default=self.positions.get(node, 0)
            )
            for node in graph.nodes
        }
        refused = {node for node in calls if not (is_item(node) or _nodes.may_be_traced(node))}
        self._steps = self.split(calls, refused)

    def split(self, nodes: Sequence[fx.Node], refused: set[fx.Node]) -> list[_Step]:
        """The steps for these nodes, with the last first."""
        untraced = set(refused)
        untraced.update(n.all_input_nodes[0] for n in refused if is_item(n))
        for node in nodes:
            if is_item(node) and node.all_input_nodes[0] in untraced:
                untraced.add(node)
        runs = itertools.groupby(nodes, untraced.__contains__)
        return [(_Step if is_refused else _Segment)(list(run), self) for is_refused, run in runs][
            ::-1
        ]

    def __call__(self, arguments: list[Any]) -> list[Any]:
        values = dict(zip(self._inputs, arguments, strict=True)) | self._constants
        arguments.clear()
        pending = self._steps.copy()
        while pending:
            step = pending.pop()
            if step.parts or not step.run(values, self):
                pending += step.parts
            elif pending:
                for node in step.expired:
                    del values[node]
        return [values[each] if isinstance(each, fx.Node) else each for each in self._outputs]
