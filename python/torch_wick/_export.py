"""`export()`: records a model at a few sizes, writes its file, and checks that against eager."""

import copy
import inspect
import json
import os
import tempfile
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils import _pytree as pytree

from . import _nesting
from ._export_check import Check, ExportError, copied

_NUMBERS = {bool: torch.bool, int: torch.int64, float: torch.float64}


def _positional_names(
    model: nn.Module, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> list[str]:
    """Of the arguments that the example has, as far as they can be given by position."""
    names: list[str] = []
    for name, parameter in inspect.signature(model.forward).parameters.items():
        if parameter.kind is parameter.VAR_POSITIONAL:
            return names + [f"{name}_{place}" for place in range(len(args) - len(names))]
        if len(names) >= len(args) and (
            name not in kwargs or parameter.kind is parameter.KEYWORD_ONLY
        ):
            break
        names.append(name)
    return names


class _Export:
    def __init__(self, model: nn.Module, args: Any, kwargs: Any, dynamic_shapes: Any) -> None:
        # These import the compiler stack, which takes seconds.
        from wick_backend._nodes import sees_offsets

        from ._exported_graph import ExportedGraph, nodes_of, plain_parts
        from ._recurrent_shapes import recurrent_shapes
        from ._sizes import Sizes, declarations

        self._model, self._example = model, (args, kwargs)
        with recurrent_shapes():
            program = torch.export.export(
                model, *copied(self._example), dynamic_shapes=dynamic_shapes
            )
        self._graph = graph = ExportedGraph(program)
        self._positional = _positional_names(model, args, kwargs)
        self._given = dict(zip(self._positional, args, strict=False)) | kwargs
        declared = list(declarations(self._given, dynamic_shapes))
        self._sizes = Sizes(graph.program, {x.name: x.meta["val"] for x in graph.inputs}, declared)
        self._weights = [part for weight in graph.weights.values() for part in plain_parts(weight)]
        self._native: Any = torch.classes.wick.Exporter()
        for size in self._sizes.by_symbol.values():
            self._native.add_size(size.name, size.lowest, size.highest, size.example)
        self._nesting = self._describe_arguments()
        self._native.set_conditions(*self._sizes.conditions())
        nodes = list(nodes_of(graph.program))
        self._native.set_weights(
            self._weights, any(map(sees_offsets, nodes)), *self._sizes.candidates()
        )
        values = pytree.tree_leaves([self._weights, [node.meta.get("val") for node in nodes]])
        self._dtypes = {value.dtype for value in values if isinstance(value, Tensor)}
        self._ranks: list[int] = []  # By output.
        self._refusals: dict[str, str] = {}  # Reasons, each with the first sizes that it hit.

    def _describe_arguments(self) -> dict[str, Any]:
        leaves = []
        for node, value in zip(
            self._graph.arguments, pytree.tree_leaves(self._example), strict=True
        ):
            if isinstance(node.meta.get("val"), torch.SymInt):
                raise TypeError(f"wick: '{node.name}' is a dynamic integer; make it a tensor")
            if not isinstance(value, Tensor):
                leaves.append(_nesting.constant(value, node.name))
                continue
            leaves.append({"tensor": self._graph.inputs.index(node)})
            self._native.add_input(node.name, value, list(map(list, self._sizes.axes[node.name])))
        remaining = iter(leaves)
        parameters = {
            name: _nesting.describe(pytree.tree_structure(value), remaining)
            for name, value in self._given.items()
        }
        return {"positional": self._positional, "parameters": parameters}

    def _outputs_in(self, results: list[Any]) -> dict[int, Tensor]:
        """By their places. A number that depends on the sizes travels as a tensor."""
        nodes = self._graph.program.graph.output_node().args[0][-len(results) :]
        return {
            place: result
            if isinstance(result, Tensor)
            else torch.full((), results[place], dtype=_NUMBERS[type(result)], device="wick")
            for place, result in enumerate(results)
            if isinstance(nodes[place], fx.Node) and isinstance(result, (Tensor, *_NUMBERS))
        }

    def _describe_results(self, results: list[Any], outputs: dict[int, Tensor]) -> None:
        spec = self._graph.program.call_spec.out_spec
        paths = pytree.tree_flatten_with_path(spec.unflatten(range(len(results))))[0]
        leaves = []
        for place, (result, (path, _)) in enumerate(zip(results, paths, strict=True)):
            keys = (getattr(k, "key", getattr(k, "name", getattr(k, "idx", ""))) for k in path)
            name = ".".join(map(str, keys))
            name = f"output.{name}".rstrip(".") if not name[:1].isalpha() else name
            if place not in outputs:
                leaves.append(_nesting.constant(result, name))
                continue
            kind = "tensor" if isinstance(result, Tensor) else "number"
            leaves.append({kind: list(outputs).index(place)})
            self._native.add_output(name, outputs[place])
            self._ranks.append(outputs[place].dim())
        self._nesting["result"] = _nesting.describe(spec, iter(leaves))

    def record(self) -> None:
        while (sizes := self._native.next_sizes()) is not None:
            self._record_at(sizes)
        for reason, where in self._refusals.items():
            warnings.warn(f"wick: the file will refuse sizes like {where}: {reason}", stacklevel=3)

    def _fault_of(self, run: Any, outputs: dict[int, Tensor]) -> str:
        from ._exported_graph import describe

        if run.failures:
            return f"{describe(next(iter(run.failures)))} fails"
        is_alike = [output.dim() for output in outputs.values()] == self._ranks
        return "" if is_alike else "a result then has another number of axes"

    def _record_at(self, sizes: list[int]) -> None:
        from ._exported_graph import describe, nodes_of

        stand_ins = self._native.begin()
        try:
            run = self._graph.run(stand_ins, self._native.calls)
            outputs = self._outputs_in(run.results)
        except BaseException:
            self._native.refuse("")
            raise
        is_example = "result" not in self._nesting
        where = self._sizes.describe(sizes)
        if not is_example and (reason := self._fault_of(run, outputs)) and min(sizes) < 2:
            self._native.refuse(reason)
            if min(sizes) == 1:
                self._refusals.setdefault(reason, where)
            return
        library_calls = self._native.end(list(outputs.values()))
        refused = {*run.failures, *(run.origins[call] for call in library_calls)}
        if refused:
            in_order = nodes_of(self._graph.program)
            lines = dict.fromkeys(describe(node) for node in in_order if node in refused)
            raise ExportError(
                "wick: these operators need PyTorch's kernels, which a file does not have"
                + ("" if is_example else f", for {where}")
                + "".join(f"\n  {line}" for line in lines)
            )
        if is_example:
            self._describe_results(run.results, outputs)

    def _example_at(self, sizes: list[int]) -> Any:
        leaves, spec = pytree.tree_flatten(self._example)
        return spec.unflatten(
            self._sizes.resized(node.name, leaf, sizes) if isinstance(leaf, Tensor) else leaf
            for node, leaf in zip(self._graph.arguments, leaves, strict=True)
        )

    def _check(self) -> Check:
        check = Check(self._model, list(filter(self._native.writes, self._weights)), self._dtypes)
        check.add(self._example)
        for sizes in self._sizes.others_to_try():
            check.add(self._example_at(sizes), self._sizes.describe(sizes))
        return check

    def write(self, path: Path, isas: list[str]) -> None:
        own, foreign = (self._native.variants(isas, can_run) for can_run in (True, False))
        check, nesting = self._check(), json.dumps(self._nesting)

        def attempt(
            names: list[str], checked: list[str], is_rehearsal: bool, may_assume: bool
        ) -> None:
            if code := self._native.write(
                os.fsencode(path), names, nesting, is_rehearsal, may_assume
            ):
                raise OSError(code, os.strerror(code))
            for name in checked:
                check.run(path, name)

        for may_assume in (True, False):
            try:
                if foreign:
                    attempt(foreign, foreign, True, may_assume)
                return attempt(own + foreign, own, False, may_assume)
            except IndexError:
                # Eager has no such error, so the weights are unlike what a program assumed.
                if not may_assume:
                    raise
        return None


def export(
    model: nn.Module,
    args: tuple[Any, ...],
    path: str | os.PathLike[str],
    *,
    kwargs: Mapping[str, Any] | None = None,
    dynamic_shapes: Any = None,
    isa: Sequence[str] | None = None,
) -> None:
    """Write the model as one file, which `load`, `wick-run` and the C runtime can run.

    `args`, `kwargs` and `dynamic_shapes` are those of `torch.export.export`. `isa` lists
    instruction sets, and defaults to all of this architecture's.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"wick: export takes a module, not {type(model).__name__}")
    if not isinstance(args, tuple):
        raise TypeError(f"wick: args must be a tuple, such as (x,), not {type(args).__name__}")
    isas = [isa] if isinstance(isa, str) else list(isa or ())
    if isa is not None and not isas:
        raise ValueError("wick: isa must name at least one instruction set")
    torch.classes.wick.Exporter().variants(isas, True)
    target = Path(os.path.realpath(path))
    if target.exists() and not target.is_file():
        raise (IsADirectoryError if target.is_dir() else OSError)(
            f"wick: {path} is not a regular file"
        )
    if not target.parent.is_dir():
        raise FileNotFoundError(f"wick: the folder of {path} does not exist")
    if not all(each.is_cpu for each in (*model.parameters(), *model.buffers())):
        model = copy.deepcopy(model).cpu()
    # The file appears whole or not at all, and whoever has the old one open keeps that.
    with (
        tempfile.TemporaryDirectory(prefix=".wick-", dir=target.parent) as scratch,
        torch.no_grad(),
        torch.autocast("cpu", enabled=False),
    ):
        work = _Export(model, args, dict(kwargs or {}), dynamic_shapes)
        work.record()
        draft = Path(scratch) / "model.wick"
        work.write(draft, isas)
        draft.replace(target)
