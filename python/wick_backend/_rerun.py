"""Backward passes that a compiled graph cannot serve, such as one that is differentiated again.

Nothing announces them when the forward pass runs. So it keeps its inputs, and such a backward pass
runs it again eagerly, as a checkpoint would, and differentiates that.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch._C._functorch import peek_interpreter_stack
from torch._dynamo import disable
from torch._functorch._aot_autograd.schemas import OutputType
from torch._functorch.pyfunctorch import temporarily_clear_interpreter_stack
from torch.autograd import forward_ad
from torch.utils.weak import TensorWeakRef

from . import _guards
from ._eager_graph import EagerGraph
from ._inputs import Inputs

# Inputs that the graph overwrites are copied at every call, for a rerun that seldom comes.
_MOST_COPIED_BYTES = 4 << 20

_VMAP_MODE = torch._C._dispatch_key_parse("VmapMode")
_DIFFERENTIATED = "its backward pass is to be differentiated"
_BATCHED = "its backward pass has batched gradients"
_OWN_GRADIENT = (
    OutputType.non_alias,
    OutputType.unsafe_view_alias,
    OutputType.custom_function_view,
)


def _objection(gradients: Sequence[Tensor | None]) -> str | None:
    if torch.is_grad_enabled():
        return _DIFFERENTIATED
    if peek_interpreter_stack() is not None:
        return _guards.TRANSFORMED
    if torch._C._dispatch_tls_is_dispatch_key_included(_VMAP_MODE):
        return _BATCHED
    if forward_ad._current_level >= 0 and _guards.has_tangents(gradients):
        return _guards.DUAL
    return None


def _version(value: object) -> int:
    return value._version if isinstance(value, Tensor) and not value.is_inference() else 0


def _bytes(tensors: Sequence[Tensor], positions: set[int]) -> int:
    return sum(tensors[position].numel() * tensors[position].itemsize for position in positions)


class _Call:
    """The inputs of one forward pass, as they were before it."""

    def __init__(self, inputs: Sequence[Any], written: set[int], draws: bool) -> None:
        self.random_state = torch.get_rng_state() if draws else None
        self._values = list(inputs)
        self._histories: dict[int, Tensor] = {}
        # Hooks on saved tensors, as a checkpoint's, mean that the caller wants activations freed.
        is_weak = torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
        for position, value in enumerate(inputs):
            if position in written:
                self._values[position] = self._copy(value)
            elif isinstance(value, Tensor) and type(value) is not nn.Parameter:
                self._values[position] = self._hold(position, value, is_weak)
        self._versions = [
            _version(value if isinstance(kept, TensorWeakRef) else kept)
            for value, kept in zip(inputs, self._values, strict=True)
        ]

    @staticmethod
    def _copy(tensor: Tensor) -> object:
        with torch.set_grad_enabled(tensor.requires_grad):
            return tensor.clone()

    def _hold(self, position: int, tensor: Tensor, is_weak: bool) -> object:
        """Not the tensor itself: after `x += f(x)` that would be a cycle, and never be freed."""
        if is_weak:
            return TensorWeakRef(tensor)
        if not tensor.requires_grad:
            return tensor.detach()
        if tensor.is_leaf or type(tensor) is not Tensor:
            return tensor
        with torch.enable_grad():
            self._histories[position] = torch.ops.aten._unsafe_view.default(tensor, tensor.shape)
        return tensor.detach()

    def inputs(self) -> list[Any] | None:
        """None if one has been freed or overwritten."""
        inputs = []
        for position, (kept, version) in enumerate(zip(self._values, self._versions, strict=True)):
            value = kept() if isinstance(kept, TensorWeakRef) else kept
            if (value is None and kept is not None) or _version(value) != version:
                return None
            inputs.append(self._histories.get(position, value))
        return inputs


class Rerun:
    """Make it while the graph is compiled, as it notes the modes that Dynamo guards."""

    def __init__(self, eager: EagerGraph, inputs: Inputs, draws: bool) -> None:
        self._eager, self._draws = eager, draws
        self._written, self._are_merged = inputs.written, inputs.are_merged
        self._has_gradients = torch.is_grad_enabled()
        self._autocasts = [
            (device, torch.get_autocast_dtype(device), torch.is_autocast_enabled(device))
            for device in ("cpu", "wick")
            if device == "cpu" or hasattr(torch, device)
        ]

    def attach(self, function: Any) -> None:
        """To the `autograd.Function` that AOTAutograd has made for this graph alone."""
        compiled_forward, compiled_backward = function.forward, function.backward
        is_boxed = getattr(function, "boxed_grads_call", False)
        metadata = function.metadata

        def forward(context: Any, *inputs: Any) -> Any:
            if not self._are_merged and _bytes(inputs, self._written) <= _MOST_COPIED_BYTES:
                context.wick_call = _Call(inputs, self._written, self._draws)
            return compiled_forward(context, *inputs)

        def backward(context: Any, *arguments: Any) -> Any:
            gradients = arguments[0] if is_boxed else arguments
            if (reason := _objection(gradients)) is not None:
                results = self._differentiate(reason, context, metadata, gradients)
                if results is not None:
                    return results
            if not torch._C._autograd._get_current_graph_task_keep_graph():
                context.wick_call = None
            return compiled_backward(context, *arguments)

        function.forward = staticmethod(forward)
        # Backward may be called from a frame that Dynamo is watching.
        function.backward = staticmethod(disable(backward))

    @contextmanager
    def _as_in_forward(self, call: _Call) -> Iterator[None]:
        with ExitStack() as modes:
            modes.enter_context(temporarily_clear_interpreter_stack())
            modes.enter_context(
                torch._C._ExcludeDispatchKeyGuard(torch._C.DispatchKeySet(_VMAP_MODE))
            )
            modes.enter_context(torch.enable_grad())
            for settings in self._autocasts:
                modes.enter_context(torch.autocast(*settings))
            if call.random_state is not None:
                modes.callback(torch.set_rng_state, torch.get_rng_state())
                torch.set_rng_state(call.random_state)
            yield

    def _differentiate(
        self, reason: str, context: Any, metadata: Any, gradients: Sequence[Tensor | None]
    ) -> tuple[Tensor | None, ...] | None:
        """None if the inputs are gone, and the compiled pass will be right or say why not."""
        call = getattr(context, "wick_call", None)
        if call is None or (inputs := call.inputs()) is None:
            if reason != _DIFFERENTIATED:
                return None
            _ = context.saved_tensors  # If they are gone too, PyTorch says so.
            raise RuntimeError(
                "wick: create_graph=True runs a compiled graph again, but an input of this one has "
                "been overwritten or freed, or overlaps another. Run the forward pass under "
                'torch.compiler.set_stance("force_eager"), or on the wick device.'
            )
        with self._as_in_forward(call):
            # With an alias of its own, an input gets nothing by way of another that comes from it.
            sources = {
                position: value.view_as(value)
                for position, value in enumerate(inputs)
                if isinstance(value, Tensor) and value.requires_grad
            }
            operands = [sources.get(position, value) for position, value in enumerate(inputs)]
            for position in self._written:
                operands[position] = operands[position].clone()
            torch.set_grad_enabled(self._has_gradients)
            outputs = self._eager.run(reason, operands)
        pairs = [
            (result, gradient)
            for result, gradient in zip(
                _results(metadata, operands, outputs), gradients, strict=True
            )
            if gradient is not None and isinstance(result, Tensor) and result.requires_grad
        ]
        found = torch.autograd.grad(
            [result for result, _ in pairs],
            list(sources.values()),
            [gradient for _, gradient in pairs],
            create_graph=torch.is_grad_enabled(),
            allow_unused=True,
        )
        return tuple(map(dict(zip(sources, found, strict=True)).get, range(len(inputs))))


def _results(metadata: Any, inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Any]:
    """As AOTAutograd's function has them. A view's gradient arrives through its base."""
    kinds = [each.output_type for each in metadata.output_info]
    pairs = list(zip(outputs, kinds, strict=True))
    return [
        *(inputs[position] for position in metadata.mutated_inp_runtime_indices),
        *(output if kind in _OWN_GRADIENT else None for output, kind in pairs),
        *(
            output._base
            for output, kind in pairs
            if kind == OutputType.alias_of_intermediate_save_as_output
        ),
    ]
