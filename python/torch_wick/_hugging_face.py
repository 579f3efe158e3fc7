"""Adds the device where Hugging Face's libraries keep fixed lists of devices.

Each wrapper keeps the original's answer wherever another device has been chosen.
"""

import os
from typing import Any

import torch

from ._patches import Function

_TRUE = ("1", "on", "t", "true", "y", "yes")


def validate_device_type(validate: Function, name: str) -> None:
    """Past this check, `kernels` finds no layers for the device, and keeps the model's own."""
    if name != "wick":
        validate(name)


def prepare_backend(prepare: Function, state: Any, cpu: bool = False, *args: Any) -> Any:
    """The CPU's backend serves."""
    found = prepare(state, cpu, *args)
    if cpu or found[1] != "NO":
        return found
    # Before 1.16 Accelerate does not ask PyTorch, and defaults to the CPU for want of a GPU.
    is_default = state.device is None and state.default_device.type in ("wick", "cpu")
    if not is_default and getattr(state.device, "type", None) != "wick":
        return found
    backend, kind = prepare(state, True, *args)
    if kind == "MULTI_CPU":
        state.device = torch.device("wick", 0)
    return backend, kind


def training_device(listed_device: Function, arguments: Any) -> Any:
    listed = listed_device(arguments)
    chosen: Any = getattr(arguments.distributed_state, "device", listed)
    return torch.device("wick", 0) if chosen.type == "wick" else listed


def has_bfloat16(has_gpu_for_it: Function) -> bool:
    """It is asked before Accelerate chooses, so this follows the rule of that choice."""
    chosen = os.environ.get("ACCELERATE_TORCH_DEVICE") or torch.accelerator.current_accelerator()
    prefers_cpu = os.environ.get("ACCELERATE_USE_CPU", "").lower() in _TRUE
    is_chosen = str(chosen).startswith("wick") and not prefers_cpu
    return is_chosen or bool(has_gpu_for_it())
