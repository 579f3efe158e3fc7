"""Makes "wick" a device of PyTorch."""

import warnings

import torch

from . import _device_module, _distributed, _optimizers, _other_compilers, _torchvision
from ._library import native
from ._runtime import look_for_plugins
from ._wrappers import WRAPPERS


def _warn_of_gpus() -> None:
    """Autograd finds streams only on the one accelerator, and asserts that every GPU has one."""
    for name, gpus in (("CUDA", torch.cuda), ("XPU", torch.xpu)):
        # Counting first spares a GPU's runtime from starting, which would spoil it for forks.
        if gpus.device_count() > 0 or gpus.is_available():
            warnings.warn(
                f"wick: PyTorch serves one accelerator in a process, and that is now wick. A "
                f"backward pass on this machine's {name} GPU will fail here. Train on the GPU in "
                'a process that does not import torch_wick; torch.compile(backend="wick") needs '
                "no import.",
                stacklevel=1,
            )


def register_device() -> None:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"wick: PyTorch has room for one extra device, and '{taken}' has it")
    look_for_plugins()
    native.check_target()
    _warn_of_gpus()
    native.register_device()
    torch.utils.rename_privateuse1_backend("wick")
    torch._register_device_module("wick", _device_module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _optimizers.install()
    _distributed.install()
    _torchvision.install()
    _other_compilers.install()
    for wrapper in WRAPPERS:
        wrapper.install()
