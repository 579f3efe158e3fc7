"""Cuts the trace at optimizer steps, and chooses the form that each optimizer takes."""

import functools
import sys
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
import torch.optim._functional  # TorchScript compiles its `adam`, so it must get the original.
from torch import Tensor
from torch.optim import Adam, Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import has_torch_function
from torch.utils._foreach_utils import _get_foreach_kernels_supported_devices

from ._library import native

_ADAM_VARIANTS = ("foreach", "fused", "amsgrad", "maximize", "capturable", "differentiable")
_ADAM_NUMBERS = ("lr", "beta1", "beta2", "weight_decay", "eps")


def _device_entries(state: dict[Any, Any]) -> list[tuple[Tensor, dict[str, Any]]]:
    return [
        (key, entry) for key, entry in state.items() if isinstance(key, Tensor) and not key.is_cpu
    ]


class _HostState:
    """What Python holds of an optimizer's state before a step.

    The device drops a failed step's writes, but Python has counted the step by then, and state
    that the step created would hold its error for good.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self._errors = native.late_errors.default()
        self._state = optimizer.state
        self._entries = [pair for pair in _device_entries(self._state) if pair[1]]
        self._counts = [
            (value, value.item())
            for _, entry in self._entries
            for value in entry.values()
            if isinstance(value, Tensor) and value.is_cpu and value.dim() == 0
        ]

    def restore_if_failed(self) -> None:
        """After any other exception, such as Ctrl-C's, the writes so far stand."""
        if native.late_errors.default() == self._errors:
            return
        for count, value in self._counts:
            count.fill_(value)
        for parameter in dict(_device_entries(self._state)).keys() - dict(self._entries):
            del self._state[parameter]


_steps_under_way: WeakKeyDictionary[Optimizer, _HostState] = WeakKeyDictionary()


def _before_step(optimizer: Optimizer, *_: object) -> None:
    if torch.compiler.is_compiling():
        return
    if (cut_short := _steps_under_way.pop(optimizer, None)) is not None:
        cut_short.restore_if_failed()
    _steps_under_way[optimizer] = _HostState(optimizer)


def _cut_after_step(optimizer: Optimizer, *_: object) -> None:
    """Each training step then gives the same trace, whether or not anything reads the loss."""
    if torch.compiler.is_compiling():
        return
    before = _steps_under_way.pop(optimizer, None)
    try:
        native.flush.default()
    except Exception:
        if before is not None:
            before.restore_if_failed()
        raise


def _foreach_devices() -> list[str]:
    """CPU defaults to a loop over parameters, and some `foreach` forms round differently."""
    devices = _get_foreach_kernels_supported_devices()
    if not torch.compiler.is_compiling() and native.is_exact():
        return [device for device in devices if device != "wick"]
    return devices


def _try_shortcut(lists: tuple[Any, ...], settings: dict[str, Any]) -> bool:
    """Records a default step of Adam, if the device can take it whole."""
    if len(lists) != 6 or not lists[0] or lists[0][0].device.type != "wick":
        return False
    numbers = [settings.get(name) for name in _ADAM_NUMBERS]
    if (
        any(map(settings.get, _ADAM_VARIANTS))
        or settings.get("foreach") is False
        or has_torch_function(lists[0])
        or settings.get("grad_scale") is not None
        or settings.get("found_inf") is not None
        or not all(isinstance(number, float | int) for number in numbers)
    ):
        return False
    is_decoupled = bool(settings.get("decoupled_weight_decay"))
    return bool(native.try_adam_step.default(*lists[:4], lists[5], *numbers, is_decoupled))


def _with_shortcut(adam: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(adam)
    def step(*lists: Any, **settings: Any) -> None:
        if torch.compiler.is_compiling() or not _try_shortcut(lists, settings):
            adam(*lists, **settings)

    return step


def install() -> None:
    # `torch.optim` hides its submodules.
    vars(sys.modules[Optimizer.__module__])["_get_foreach_kernels_supported_devices"] = (
        _foreach_devices
    )
    adam = vars(sys.modules[Adam.__module__])
    adam["adam"] = _with_shortcut(adam["adam"])
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_cut_after_step)
