"""Lets safetensors load onto the device, which is not in its fixed list.

Libraries such as PEFT name the machine's accelerator to it, even for a model on the CPU.
"""

from abc import ABC
from typing import Any

from torch import Tensor


class _Slice:
    def __init__(self, on_host: Any, device: str) -> None:
        self._on_host, self._device = on_host, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._on_host, name)

    def __getitem__(self, index: Any) -> Tensor:
        part: Tensor = self._on_host[index]
        return part.to(self._device)


class _File:
    """Reads on the host, and copies each tensor to the device."""

    def __init__(self, on_host: Any, device: str) -> None:
        self._on_host, self._device = on_host, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._on_host, name)

    def __enter__(self) -> "_File":
        self._on_host.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._on_host.__exit__(*exception)

    def get_slice(self, name: str) -> _Slice:
        return _Slice(self._on_host.get_slice(name), self._device)

    def get_tensor(self, name: str) -> Tensor:
        tensor: Tensor = self._on_host.get_tensor(name)
        return tensor.to(self._device)

    def get_tensors(self) -> dict[str, Tensor]:
        return {name: self.get_tensor(name) for name in self._on_host.offset_keys()}


def safe_open(original: Any) -> type:
    # The original can be neither subclassed nor changed. This keeps `isinstance` true.
    class SafeOpen(ABC):  # noqa: B024
        __doc__ = original.__doc__

        def __new__(cls, filename: Any, framework: str, device: Any = "cpu", **options: Any) -> Any:
            if framework not in ("pt", "torch", "pytorch") or str(device).split(":")[0] != "wick":
                return original(filename, framework, device, **options)
            return _File(original(filename, framework, "cpu", **options), str(device))

    SafeOpen.__name__ = "safe_open"
    SafeOpen.register(original)
    SafeOpen.register(_File)
    return SafeOpen
