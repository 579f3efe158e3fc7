"""`quantize()`: chooses among torchao's schemes, and says what it left out."""

import copy
import importlib.util
import warnings
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from ._calibrated import calibrated

# The terms that share a scale in int4.
_GROUP = 32
_MOST_NAMES = 3


def _is_linear(module: nn.Module) -> bool:
    """Attention reads the weight of its projection without calling it."""
    is_called = not isinstance(module, nn.modules.linear.NonDynamicallyQuantizableLinear)
    return isinstance(module, nn.Linear) and is_called and type(module.weight) is nn.Parameter


def _with_dynamic_scales(model: nn.Module, weights: str) -> dict[str, str]:
    """Gives the layers that got more bits than were asked for, with the reason."""
    from torchao import quantization as ao

    odd = {
        name: f"in int8, as their inputs are no multiple of {_GROUP}"
        for name, module in model.named_modules()
        if weights == "int4" and _is_linear(module) and module.in_features % _GROUP != 0
    }
    if weights == "int4":
        nibbles = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(_GROUP))  # type: ignore[attr-defined]
        ao.quantize_(model, nibbles, lambda module, name: _is_linear(module) and name not in odd)
    octets = ao.Int8DynamicActivationInt8WeightConfig(set_inductor_config=False)
    ao.quantize_(model, octets, lambda module, _: _is_linear(module))
    return odd


def _why_in_float(module: nn.Module, is_calibrated: bool) -> str:
    if isinstance(module, nn.Conv2d) and not is_calibrated:
        return 'in float, as convolutions need "int8" and calibration'
    if isinstance(module, nn.Embedding | nn.EmbeddingBag):
        return "in float, as a lookup reads too little to gain"
    return f"in float, as torchao has no scheme for {type(module).__name__}"


def _left_in_float(original: nn.Module, result: nn.Module, is_calibrated: bool) -> dict[str, str]:
    """By layer. Vectors, such as biases, always stay."""
    left = {}
    for name, weight in result.named_parameters():
        if type(weight) is nn.Parameter and sum(size > 1 for size in weight.shape) > 1:
            layer = name.rpartition(".")[0]
            left[layer] = _why_in_float(original.get_submodule(layer), is_calibrated)
    return left


def _warn_of(left: dict[str, str]) -> None:
    lines = []
    for reason in dict.fromkeys(left.values()):
        names = [name or "the model itself" for name, why in left.items() if why == reason]
        others = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        lines.append(f"\n  {reason}: {', '.join(names[:_MOST_NAMES])}{others}")
    if lines:
        warnings.warn(f"wick: quantize left these layers{''.join(lines)}", stacklevel=3)


def quantize(model: nn.Module, weights: str, calibration: Iterable[Any] | None = None) -> nn.Module:
    """A copy of the model for inference, with "int8" or "int4" weights and 8-bit activations.

    `calibration` gives example batches, from which "int8" takes static scales. Convolutions need
    that. A warning lists the layers that were left as they are.
    """
    if weights not in ("int8", "int4"):
        raise ValueError(f"wick: weights must be 'int8' or 'int4', not {weights!r}")
    if not isinstance(model, nn.Module):
        raise TypeError(f"wick: quantize takes a module, not {type(model).__name__}")
    if importlib.util.find_spec("torchao") is None:
        raise ImportError("wick: quantize needs torchao; run pip install 'torch-wick[quantize]'")
    if calibration is not None and weights == "int4":
        warnings.warn(
            "wick: int4 scales activations as they come, with no calibration", stacklevel=2
        )
    device = next((weight.device for weight in model.parameters()), torch.device("cpu"))
    result = copy.deepcopy(model).cpu().eval().requires_grad_(False)
    with torch.no_grad():
        if calibration is not None and weights == "int8":
            result = calibrated(result, calibration)
            _warn_of(_left_in_float(model, result.graph, True))
        else:
            odd = _with_dynamic_scales(result, weights)
            _warn_of(odd | _left_in_float(model, result, False))
    return result.to(device)
