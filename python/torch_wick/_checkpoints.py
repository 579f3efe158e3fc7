"""Keeps the loading of a checkpoint out of the step that follows it."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from torch import nn

from ._patches import wrap
from ._runtime import sync


def _load_at_once(load: Callable[..., Any], module: nn.Module, *args: Any, **kwargs: Any) -> Any:
    """With the copies fused into it, that step would be another program, with other rounding."""
    keys = load(module, *args, **kwargs)
    if any(each.device.type == "wick" for each in chain(module.parameters(), module.buffers())):
        sync()
    return keys


def install() -> None:
    wrap(nn.Module, "load_state_dict", _load_at_once)
