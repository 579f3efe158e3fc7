"""Cuts the trace at optimizer steps, and chooses the form that each optimizer takes."""

import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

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

_have_stepped: WeakSet[Optimizer] = WeakSet()
# For a step that may yet fail: the numbers of its state that live on the CPU, as they were.
_counts_before: WeakKeyDictionary[Optimizer, list[tuple[Tensor, float]]] = WeakKeyDictionary()
_ADAM_VARIANTS = ("foreach", "fused", "amsgrad", "maximize", "capturable", "differentiable")
_ADAM_NUMBERS = ("lr", "beta1", "beta2", "weight_decay", "eps")


def _host_counts(optimizer: Optimizer) -> list[tuple[Tensor, float]]:
    return [
        (value, value.item())
        for parameter, state in optimizer.state.items()
        if isinstance(parameter, Tensor) and not parameter.is_cpu
        for value in state.values()
        if isinstance(value, Tensor) and value.is_cpu and value.dim() == 0
    ]


def _roll_back(counts: Iterable[tuple[Tensor, float]]) -> None:
    """The device drops a failed step's writes, but Python has counted the step by then."""
    for count, value in counts:
        count.fill_(value)


def _before_step(optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if torch.compiler.is_compiling():
        return
    if optimizer not in _have_stepped:
        # State that a failed step created would hold its error for good.
        native.check()
        return
    # These are still there if the last step raised before its end.
    _roll_back(_counts_before.pop(optimizer, ()))
    has_closure = len(args) > 1 or bool(kwargs)
    if has_closure or native.may_fail.default():
        _counts_before[optimizer] = _host_counts(optimizer)


def _cut_after_step(optimizer: Optimizer, *_: object) -> None:
    """Each training step then gives the same trace, whether or not anything reads the loss."""
    if torch.compiler.is_compiling():
        return
    counts = _counts_before.pop(optimizer, ())
    try:
        native.flush.default()
    except Exception:
        _roll_back(counts)
        raise
    _have_stepped.add(optimizer)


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
