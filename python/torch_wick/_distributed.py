"""Tells `torch.distributed` that Gloo serves the device."""

from types import ModuleType
from typing import Any

import torch.distributed

from ._patches import when_imported, wrap


def _serve_both(initialise: Any, config: Any, *args: Any, **kwargs: Any) -> None:
    """A group that has Gloo for the CPU or for the device gets it for the other too. By default
    PyTorch would serve only its accelerator, and so break CPU code that merely imports wick."""
    initialise(config, *args, **kwargs)
    backends = config.device_backend_map
    if "gloo" in (backends.get("cpu"), backends.get("wick")):
        backends.setdefault("cpu", "gloo")
        backends.setdefault("wick", "gloo")


def _draw_as_on_cpu(random: ModuleType) -> None:
    """DTensor takes any device's generator for a counter-based one, and would corrupt CPU's."""
    wrap(random, "_get_device_handle", lambda find, name: None if name == "wick" else find(name))


def install() -> None:
    if not torch.distributed.is_available():
        return
    torch.distributed.Backend.default_device_backend_map["wick"] = "gloo"
    wrap(torch.distributed.BackendConfig, "__init__", _serve_both)
    when_imported("torch.distributed.tensor._random", _draw_as_on_cpu)
