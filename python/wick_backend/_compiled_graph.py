"""Takes one of Dynamo's graphs through AOTAutograd, and runs each call in a way that is right."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx, nn
from torch._dynamo.exc import TorchDynamoException
from torch._functorch.aot_autograd import aot_module_simplified
from torch.autograd import Function

from . import _guards, _options
from ._eager_graph import EagerGraph
from ._eager_operators import eager_operators
from ._inputs import Inputs
from ._partition import DrawsDifferError, is_draw, partition
from ._program import Program
from ._rerun import Rerun
from ._saved_layouts import save_channels_last
from ._strided_fills import strided_fills

Boxed = Callable[[list[Any]], Any]

_OVERLAPPED = "its inputs overlapped at its first call, in a way that AOTAutograd cannot trace"


def _refusal_for(error: Exception, inputs: Sequence[Any]) -> str | None:
    """Why the graph must run eagerly, if the error is no fault of the program's."""
    # PyTorch cannot repeat a checkpoint's draws in a graph that holds its own backward pass.
    if isinstance(error, DrawsDifferError) or "RNG ops in recompute regions" in str(error):
        return "its backward pass would draw other random numbers"
    # AOTAutograd merges only the simpler kinds of overlapping inputs.
    return _OVERLAPPED if _guards.share_storage(inputs) else None


class CompiledGraph:
    """`module` is Dynamo's graph, or a wrapper of it that takes its lists of tensors flat."""

    def __init__(
        self,
        module: nn.Module,
        examples: Sequence[Any],
        settings: Mapping[str, Any],
        is_on_device: bool,
    ) -> None:
        self._settings, self._is_on_device = settings, is_on_device
        self._inputs = Inputs(module, examples)
        self._is_boxed = not isinstance(module, fx.GraphModule)
        self._draws = False
        self._refusal: str | None = None
        known = set(Function.__subclasses__())
        try:
            self._compiled = self._compile(module, examples)
        except TorchDynamoException:
            raise
        except (DrawsDifferError, AssertionError, RuntimeError) as error:
            self._refusal = _refusal_for(error, [*self._inputs.attributes, *examples])
            if self._refusal is None:
                raise
        if self._inputs.are_merged_badly:
            self._refusal = _OVERLAPPED
        if _guards.has_unused_subgraph(module):
            self._refusal = "it has a branch, a loop or a region whose result is not used"
        self._guards = _guards.Guards(module, self._inputs)
        self._eager = EagerGraph(module, self._inputs.names)
        for function in set(Function.__subclasses__()) - known:
            if hasattr(function, "_aot_id"):
                self._adopt(function)

    def __call__(self, arguments: list[Any]) -> Any:
        """It may empty the list, so that an input can be freed after its last use."""
        attributes = self._inputs.attributes
        inputs = attributes + arguments if attributes else arguments
        if reason := self._refusal or self._guards.objection(inputs):
            return self._eager.run(reason, inputs)
        del inputs
        return self._compiled(arguments) if self._is_boxed else self._compiled(*arguments)

    def _compile(self, module: Any, examples: Sequence[Any]) -> Callable[..., Any]:
        # Despite its name, this setting keeps unused random draws from being dead code.
        unused_draws = torch._inductor.config.patch(fallback_random=True)
        with eager_operators(module), strided_fills(), unused_draws:
            return aot_module_simplified(
                module,
                examples,
                fw_compiler=self._forward,  # type: ignore[arg-type]
                bw_compiler=self._backward,  # type: ignore[arg-type]
                partition_fn=self._partition,
                keep_inference_input_mutations=True,
            )

    def _adopt(self, function: Any) -> None:
        # No program overwrites what was saved for it, so `retain_graph` need never be refused.
        function.metadata.bw_donated_idxs = []
        Rerun(self._eager, self._inputs, self._draws).attach(function)

    def _partition(
        self, joint: fx.GraphModule, inputs: Any, **details: Any
    ) -> tuple[fx.GraphModule, fx.GraphModule]:
        graphs = (each.graph for each in joint.modules() if isinstance(each, fx.GraphModule))
        self._draws |= any(is_draw(node) for graph in graphs for node in graph.nodes)
        halves = partition(joint, inputs, **details)
        if self._settings.get("numerics") != "exact":
            save_channels_last(*halves, details["num_fwd_outputs"])
        return halves

    def _forward(self, module: fx.GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        self._inputs.note_writes(module)
        frozen = self._inputs.frozen(module) if self._settings.get("freeze") else set()
        return self._runner(module, frozen)

    def _backward(self, module: fx.GraphModule, example_inputs: Sequence[Any]) -> Boxed:
        return self._runner(module, set())

    def _runner(self, module: fx.GraphModule, frozen: set[fx.Node]) -> Boxed:
        if not self._is_on_device:
            return Program(module, _options.checked(self._settings), frozen)

        def record(arguments: list[Any]) -> Any:
            with _options.options(**self._settings):
                return fx.Interpreter(module).boxed_run(arguments)

        record._boxed_call = True  # type: ignore[attr-defined]
        return record
