"""Gives device tensors the ways to their bytes that PyTorch offers no hook for."""

import functools
from collections.abc import Callable
from types import MethodType
from typing import Any

import torch
import torch.utils.dlpack
from torch import Tensor
from torch.utils.dlpack import DLDeviceType

from ._library import native
from ._patches import is_on_device, name_after, wrap_everywhere

Method = Callable[..., Any]


def _only_on_device(replacement: Method) -> Method:
    def choose(original: Method, *args: Any, **kwargs: Any) -> Any:
        if args and is_on_device(args[0]):
            return replacement(original, *args, **kwargs)
        return original(*args, **kwargs)

    return choose


class _Method:
    """Equals the method that it replaces, which may be a key in a `__torch_function__` table."""

    def __init__(self, original: Method, wrapper: Method) -> None:
        functools.update_wrapper(self, original)
        self._original, self._wrapper = original, wrapper

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._wrapper(self._original, *args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Method:
        return self if instance is None else MethodType(self, instance)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._original

    def __hash__(self) -> int:
        return hash(self._original)

    def __repr__(self) -> str:
        return repr(self._original)

    def __reduce__(self) -> str:
        name: str = vars(self)["__qualname__"]
        return name


def _divert(owner: type, name: str, replacement: Method) -> None:
    """For the device, `owner.name` becomes `replacement`, which is handed the original first."""
    method = _Method(getattr(owner, name), _only_on_device(replacement))
    name_after(method, owner, name)
    setattr(owner, name, method)


def _export(original: Method, tensor: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Consumers get a CPU tensor over the same bytes, and so apply CPU's rules."""
    alias = native.export_to_host(tensor.detach())
    return original(alias.requires_grad_(tensor.requires_grad), *args, **kwargs)


def _numpy(original: Method, tensor: Tensor, *, force: bool = False) -> Any:
    """`force` allows a copy, which leaves the tensor's later operators free to be compiled."""
    return original(tensor, force=True) if force else _export(original, tensor)


def _refuse_sharing(*_: object) -> None:
    raise RuntimeError(
        "wick: another process cannot see this one's pending work, so device tensors cannot be "
        "in shared memory; share a CPU tensor"
    )


def install() -> None:
    _divert(Tensor, "numpy", _numpy)
    _divert(Tensor, "__dlpack__", _export)
    _divert(Tensor, "__dlpack_device__", lambda *_: (DLDeviceType.kDLCPU, 0))
    wrap_everywhere(torch.utils.dlpack, "to_dlpack", _only_on_device(_export))
    if hasattr(Tensor, "const_data_ptr"):
        _divert(Tensor, "const_data_ptr", lambda _, tensor: tensor.data_ptr())
    _divert(torch.UntypedStorage, "share_memory_", _refuse_sharing)
    _divert(torch.UntypedStorage, "is_shared", lambda *_: False)
