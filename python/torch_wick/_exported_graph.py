"""The graph that `torch.export` gives, and how to make its calls on stand-ins."""

import operator
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx
from torch._ops import HigherOrderOperator, OpOverload
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils._python_dispatch import is_traceable_wrapper_subclass
from torch.utils._pytree import tree_map

from wick_backend._partition import is_draw

aten = torch.ops.aten

_DEVICE = torch.device("wick", 0)
# The first operand that is the region's own.
_REGIONS = {"wrap_with_set_grad_enabled": 2, "wrap_with_autocast": 5}
_OF_TRACING_ALONE = (
    aten._assert_tensor_metadata.default,
    aten.sym_constrain_range_for_size.default,
)
_FRAME = re.compile(r'File "(.*)", line (\d+), in .*\n(?: +(?!File ")(.*))?')
_TORCH_FOLDER = str(Path(torch.__file__).parent)


def nodes_of(program: ExportedProgram) -> Iterator[fx.Node]:
    for module in program.graph_module.modules():
        if isinstance(module, fx.GraphModule):
            yield from module.graph.nodes


def _takes_a_part(node: fx.Node) -> bool:
    return getattr(node.target, "__name__", "").startswith("access_subclass_inner_tensor")


def _needs_decomposing(node: fx.Node) -> bool:
    """Stand-ins meet neither autocast nor a subclass's `__torch_dispatch__`."""
    if getattr(node.target, "__name__", "") == "wrap_with_autocast":
        return bool(node.args[2])
    return is_traceable_wrapper_subclass(node.meta.get("val")) and any(
        user.target is not aten.linear.default and not _takes_a_part(user) for user in node.users
    )


def plain_parts(tensor: Any) -> Iterator[Tensor]:
    if not is_traceable_wrapper_subclass(tensor):
        yield tensor.detach()
        return
    for name in tensor.__tensor_flatten__()[0]:
        yield from plain_parts(getattr(tensor, name))


def _rebuilt(model: Any, parts: Iterator[Tensor]) -> Any:
    if not is_traceable_wrapper_subclass(model):
        return next(parts)
    names, context = model.__tensor_flatten__()
    inner = {name: _rebuilt(getattr(model, name), parts) for name in names}
    return type(model).__tensor_unflatten__(inner, context, model.shape, model.stride())


def _imitation(value: Any) -> Any:
    """Of the graph's own value, at the example's sizes."""

    def number(size: Any) -> Any:
        hint = (
            size.node.hint
            if isinstance(size, torch.SymInt | torch.SymFloat | torch.SymBool)
            else size
        )
        return 2 if hint is None and size is not None else hint

    if not isinstance(value, Tensor):
        return number(value)
    return torch.empty(list(map(number, value.shape)), dtype=value.dtype, device=_DEVICE)


def describe(node: fx.Node) -> str:
    """Its operator, and its line in the innermost `forward` outside PyTorch."""
    target: Any = node.target
    name = target.name() if isinstance(target, OpOverload) else getattr(target, "__name__", target)
    frames = _FRAME.findall(node.meta.get("stack_trace") or "")
    own = [frame for frame in frames if not frame[0].startswith(_TORCH_FOLDER)] or frames
    place = f" at {own[-1][0]}:{own[-1][1]}: {own[-1][2]}".rstrip(": ") if own else ""
    advice = " (it draws random numbers; for dropout, call model.eval())" if _draws(node) else ""
    return f"{name}{place}{advice}"


def _draws(node: fx.Node) -> bool:
    if not is_draw(node):
        return False
    names = [parameter.name for parameter in node.target._schema.arguments]  # type: ignore[union-attr]
    given = dict(zip(names, node.args, strict=False)) | node.kwargs
    return bool(
        given.get("train", given.get("training", "rrelu" not in node.name)) and given.get("p", 1)
    )


class ExportedGraph:
    def __init__(self, program: ExportedProgram) -> None:
        if any(map(_needs_decomposing, nodes_of(program))):
            program = program.run_decompositions({})
        self.program = program
        placeholders = program.graph.find_nodes(op="placeholder")
        known = program.state_dict | program.constants
        self.weights: dict[fx.Node, Any] = {}
        self.arguments: list[fx.Node] = []
        self._by_target: dict[str | None, fx.Node] = {}
        for node, spec in zip(placeholders, program.graph_signature.input_specs, strict=True):
            self._by_target[spec.target or node.name] = node
            if spec.kind == InputKind.USER_INPUT:
                self.arguments.append(node)
            elif not isinstance(known.get(spec.target or ""), Tensor):
                raise TypeError(f"wick: '{node.name}' is no tensor, and a file can hold only those")
            elif node.users or self._is_result(spec.target):
                self.weights[node] = known[spec.target or ""]
        self.inputs = [node for node in self.arguments if isinstance(node.meta.get("val"), Tensor)]

    def _is_result(self, target: str | None) -> bool:
        return any(spec.target == target for spec in self.program.graph_signature.output_specs)

    def run(self, stand_ins: list[Tensor], calls: Callable[[], int]) -> "Run":
        """`calls` gives how many have been recorded so far."""
        parts = iter(stand_ins)
        values: dict[fx.Node, Any] = {node: next(parts) for node in self.inputs}
        values |= {node: _rebuilt(weight, parts) for node, weight in self.weights.items()}
        run = Run(calls)
        operands = self.program.graph.find_nodes(op="placeholder")
        results = run.graph(
            self.program.graph_module, [values.get(node, node.meta.get("val")) for node in operands]
        )
        specs = self.program.graph_signature.output_specs
        # A result may be a view of what the model has overwritten since.
        run.results = [
            _as_result(result)
            for result, spec in zip(results, specs, strict=True)
            if spec.kind == OutputKind.USER_OUTPUT
        ]
        for result, spec in zip(results, specs, strict=True):
            if spec.kind != OutputKind.USER_OUTPUT:
                values[self._by_target[spec.target]].copy_(result)
        return run


def _as_result(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.empty(value.shape, dtype=value.dtype, device=_DEVICE).copy_(value)
    return value


class Run:
    """It goes on past a node that cannot be recorded, to find the others."""

    def __init__(self, calls: Callable[[], int]) -> None:
        self._calls = calls
        self.results: list[Any] = []
        self.failures: dict[fx.Node, str] = {}
        self.origins: list[fx.Node] = []  # By call.

    def graph(self, module: fx.GraphModule, operands: list[Any]) -> Any:
        values = dict(zip(module.graph.find_nodes(op="placeholder"), operands, strict=True))
        for node in module.graph.nodes:
            if node.op == "get_attr":
                values[node] = operator.attrgetter(node.target)(module)
            elif node.op == "output":
                return fx.map_arg(node.args[0], values.__getitem__)
            elif node.op != "placeholder":
                values[node] = self._value_of(node, values)
                self.origins += [node] * (self._calls() - len(self.origins))
        raise AssertionError("a graph has an output")

    def _value_of(self, node: fx.Node, values: dict[fx.Node, Any]) -> Any:
        args, kwargs = fx.map_arg((node.args, node.kwargs), values.__getitem__)
        try:
            return self._call(node, list(args), dict(kwargs))
        except Exception as error:  # noqa: BLE001  An operator may fail in any way.
            if node.target is not aten._assert_scalar.default or not self.failures:
                self.failures[node] = str(error)
            return tree_map(_imitation, node.meta.get("val"))

    def _call(self, node: fx.Node, args: list[Any], kwargs: dict[str, Any]) -> Any:
        target: Any = node.target
        if first := _REGIONS.get(getattr(target, "__name__", "")):
            return self.graph(args[first - 1], args[first:])
        if isinstance(target, HigherOrderOperator) or _draws(node):
            raise NotImplementedError(target)
        if target in _OF_TRACING_ALONE:
            return None
        if _takes_a_part(node):
            return getattr(*args)
        if target is aten.linear.default:
            # As a layer calls it, which is how quantized weights are recognised.
            return torch.nn.functional.linear(args[0], args[1], (*args, None)[2])
        if isinstance(target, OpOverload):
            for place, parameter in enumerate(target._schema.arguments):
                if parameter.name == "device" and place < len(args):
                    args[place] = _DEVICE
                elif parameter.name == "device":
                    kwargs["device"] = _DEVICE
        return target(*args, **kwargs)
