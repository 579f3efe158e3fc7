"""The ways to a tensor's bytes for which PyTorch has no hook. Each is handed the original first."""

from typing import Any

from torch import Tensor
from torch.utils.dlpack import DLDeviceType

from ._library import native
from ._patches import Function


def export(original: Function, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Consumers get a CPU tensor over the same bytes, and so apply CPU's rules."""
    alias = native.export_to_host(tensor.detach())
    return original(alias.requires_grad_(tensor.requires_grad), *args, **kwargs)


def numpy(original: Function, tensor: Tensor, *, force: bool = False) -> Any:
    """`force` allows a copy, which leaves the tensor's later operators free to be compiled."""
    return original(tensor, force=True) if force else export(original, tensor)


def dlpack_device(*_: object) -> tuple[DLDeviceType, int]:
    return DLDeviceType.kDLCPU, 0


def const_data_ptr(_: Function, tensor: Tensor) -> int:
    return tensor.data_ptr()


def refuse_sharing(*_: object) -> None:
    raise RuntimeError(
        "wick: another process cannot see this one's pending work, so device tensors cannot be "
        "in shared memory; share a CPU tensor"
    )


def is_shared(*_: object) -> bool:
    return False
