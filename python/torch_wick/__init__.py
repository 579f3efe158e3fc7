"""A lazy device and a compiler for PyTorch on CPUs. Importing it makes `model.to("wick")` work."""

from wick_backend._library import cmake_prefix_path
from wick_backend._options import options, set_options

from . import _registration
from ._dispatch_log import trace_dispatch
from ._explain import explain
from ._export import export
from ._export_check import ExportError
from ._load import load
from ._profile import profile
from ._quantize import quantize
from ._runtime import metrics, reset_metrics, set_target, sync
from ._verify import VerificationError, verify

__all__ = [
    "ExportError",
    "VerificationError",
    "cmake_prefix_path",
    "explain",
    "export",
    "load",
    "metrics",
    "options",
    "profile",
    "quantize",
    "reset_metrics",
    "set_options",
    "set_target",
    "sync",
    "trace_dispatch",
    "verify",
]

_registration.register_device()
