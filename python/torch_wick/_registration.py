"""Makes "wick" a device of PyTorch."""

import torch

from . import (
    _checkpoints,
    _device_module,
    _distributed,
    _hugging_face,
    _optimizers,
    _other_compilers,
    _raw_access,
)
from ._library import native


def register_device() -> None:
    taken = torch._C._get_privateuse1_backend_name()
    if taken != "privateuseone":
        raise ImportError(f"wick: PyTorch has room for one extra device, and '{taken}' has it")
    native.register_device()
    torch.utils.rename_privateuse1_backend("wick")
    torch._register_device_module("wick", _device_module)
    torch.utils.generate_methods_for_privateuse1_backend(for_storage=True)
    _optimizers.install()
    _checkpoints.install()
    _raw_access.install()
    _distributed.install()
    _hugging_face.install()
    _other_compilers.install()
