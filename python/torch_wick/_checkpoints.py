"""Keeps the loading of a checkpoint out of the step that follows it."""

from collections.abc import Callable
from typing import Any

from torch import nn

from ._patches import is_on_device
from ._runtime import sync


def _holds_device_tensors(module: nn.Module | None) -> bool:
    """It walks as loading does. `parameters()` can be overridden, and needs modules to hash."""
    return module is not None and (
        any(map(is_on_device, [*module._parameters.values(), *module._buffers.values()]))
        or any(map(_holds_device_tensors, module._modules.values()))
    )


def load_at_once(load: Callable[..., Any], module: nn.Module, /, *args: Any, **kwargs: Any) -> Any:
    """With the copies fused into it, that step would be another program, with other rounding."""
    keys = load(module, *args, **kwargs)
    if _holds_device_tensors(module):
        sync()
    return keys
