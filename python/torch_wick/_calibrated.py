"""Static quantization, by torchao's PT2E."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.utils._pytree import tree_leaves, tree_map_only

Call = tuple[tuple[Any, ...], dict[str, Any]]


class Calibrated(nn.Module):
    """A graph whose activation scales, which are numbers in its code, are part of its state."""

    def __init__(self, graph: fx.GraphModule) -> None:
        super().__init__()
        self.graph = graph
        self.training = False

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.graph(*args, **kwargs)

    def train(self, mode: bool = True) -> "Calibrated":
        if mode:
            raise RuntimeError("wick: a calibrated model is for inference only")
        return self

    def _scaled_nodes(self) -> list[fx.Node]:
        nodes = self.graph.graph.nodes
        return [node for node in nodes if "quantize_per_tensor.default" in str(node.target)]

    def get_extra_state(self) -> Tensor:
        return torch.tensor([node.args[1:3] for node in self._scaled_nodes()], dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        nodes = self._scaled_nodes()
        if len(state) != len(nodes):
            raise RuntimeError(
                f"wick: the state has {len(state)} activation scales, and the model {len(nodes)}"
            )
        for node, (scale, zero_point) in zip(nodes, state.tolist(), strict=True):
            node.args = (node.args[0], scale, int(zero_point), *node.args[3:])
        self.graph.recompile()


def _calls(batches: Iterable[Any]) -> Iterator[Call]:
    for batch in batches:
        if isinstance(batch, Mapping):
            call: Call = (), dict(batch)
        else:
            call = tuple(batch) if isinstance(batch, list | tuple) else (batch,), {}
        yield tree_map_only(Tensor, Tensor.cpu, call)


def _exported(model: nn.Module, example: Call) -> fx.GraphModule:
    """For any sizes that the model allows."""

    # Export takes a size of 1 for a constant.
    def batch_of_two(x: Tensor) -> Tensor:
        return torch.cat([x, x]) if x.shape[:1] == (1,) else x

    args, kwargs = tree_map_only(Tensor, batch_of_two, example)
    sizes = torch.export.ShapesCollection()
    for leaf in tree_leaves((args, kwargs)):
        if isinstance(leaf, Tensor):
            sizes[leaf] = [torch.export.Dim.AUTO] * leaf.dim()
    try:
        program = torch.export.export(model, args, kwargs, dynamic_shapes=sizes)
    except Exception as error:
        raise ValueError(
            "wick: calibration needs torch.export, which fails on this model and its first batch. "
            "A batch is a tensor, a tuple of the model's arguments, or a dict of its keywords, "
            f"with no labels. The error was: {error}"
        ) from error
    graph: fx.GraphModule = program.module()
    return graph


def calibrated(model: nn.Module, batches: Iterable[Any]) -> Calibrated:
    from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    calls = _calls([batches] if isinstance(batches, Tensor) else batches)
    if (first := next(calls, None)) is None:
        raise ValueError("wick: the calibration has no batches")
    quantizer = x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    observed = prepare_pt2e(_exported(model, first), quantizer)
    for args, kwargs in itertools.chain([first], calls):
        observed(*args, **kwargs)
    graph = convert_pt2e(observed)
    # The float weights stay behind otherwise, unused.
    used = {node.target for node in graph.graph.find_nodes(op="get_attr") if node.users}
    for name in {name for name, _ in graph.named_parameters(remove_duplicate=False)} - used:
        owner, _, attribute = name.rpartition(".")
        delattr(graph.get_submodule(owner), attribute)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    return Calibrated(graph)
