"""Tells `torch.distributed` that Gloo serves the device."""

from typing import Any

import torch.distributed


def serve_both(initialise: Any, config: Any, *args: Any, **kwargs: Any) -> None:
    """A group that has Gloo for the CPU or for the device gets it for the other too. By default
    PyTorch would serve only its accelerator, and so break CPU code that merely imports wick."""
    initialise(config, *args, **kwargs)
    backends = config.device_backend_map
    if "gloo" in (backends.get("cpu"), backends.get("wick")):
        backends.setdefault("cpu", "gloo")
        backends.setdefault("wick", "gloo")


def draw_as_on_cpu(find_module: Any, device_type: str) -> Any:
    return None if device_type == "wick" else find_module(device_type)


def install() -> None:
    if torch.distributed.is_available():
        torch.distributed.Backend.default_device_backend_map["wick"] = "gloo"
