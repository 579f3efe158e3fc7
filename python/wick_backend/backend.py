"""`torch.compile(model, backend="wick")`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, cast

import torch
from torch import Tensor, fx, nn
from torch._dynamo import disable
from torch._dynamo.utils import flatten_graph_inputs

from . import _options
from ._compiled_graph import CompiledGraph
from ._eager_graph import restore_checkpoints
from ._library import native
from ._partition import has_budget


def _check_room() -> None:
    taken = torch._C._get_privateuse1_backend_name()
    if taken not in ("privateuseone", "wick"):
        raise RuntimeError(f"wick: the compiler needs PyTorch's extra device, and '{taken}' has it")


def _is_on_device(module: fx.GraphModule) -> bool:
    values = (node.meta.get("example_value") for node in module.graph.nodes)
    return any(isinstance(value, Tensor) and value.device.type == "wick" for value in values)


def wick(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
    name: str | None = None,
) -> Callable[..., Any]:
    """Compile one of Dynamo's graphs. `options` takes the keys of `torch_wick.options`."""
    if mode is not None:
        raise ValueError(f"wick: there is no mode {mode!r}; pass options={{...}} instead")
    settings = dict(options or {})
    _options.checked(settings)
    _check_room()
    native.prepare_backend()

    is_on_device = _is_on_device(module)
    if is_on_device and not (has_budget(module) and torch.is_grad_enabled()):
        # The device compiles what it sees, and fuses across graphs and with the backward pass.
        restore_checkpoints(module)

        def record(*arguments: Any) -> Any:
            with _options.options(**settings):
                return module(*arguments)

        return record

    def compile_flat(flat: nn.Module, examples: Sequence[Any]) -> CompiledGraph:
        return CompiledGraph(flat, examples, settings, is_on_device)

    if any(isinstance(each, list | tuple | dict) for each in example_inputs):
        # Compiled autograd passes its tensors in a list.
        run = flatten_graph_inputs(module, example_inputs, compile_flat)
    else:
        graph = compile_flat(module, example_inputs)

        def run(*arguments: Any) -> Any:
            return graph(list(arguments))

    return cast(Callable[..., Any], disable(run))
