"""A lazy device and a compiler for PyTorch on CPUs. Importing it makes `model.to("wick")` work."""

from wick_backend._library import cmake_prefix_path
from wick_backend._options import options, set_options

from . import _registration
from ._profile import profile
from ._runtime import metrics, reset_metrics, sync

__all__ = [
    "cmake_prefix_path",
    "metrics",
    "options",
    "profile",
    "reset_metrics",
    "set_options",
    "sync",
]

_registration.register_device()
