"""Cuts the trace at optimizer steps, and chooses the form that each optimizer takes."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import has_torch_function
from torch.utils.weak import WeakIdKeyDictionary

from ._library import native
from ._patches import is_on_device

_ADAM_VARIANTS = ("foreach", "fused", "amsgrad", "maximize", "capturable", "differentiable")
_ADAM_NUMBERS = ("lr", "beta1", "beta2", "weight_decay", "eps")


def _uses_device(optimizer: Optimizer) -> bool:
    groups = getattr(optimizer, "param_groups", ())
    with torch._C.DisableTorchFunction():
        return any(getattr(each, "is_wick", False) for group in groups for each in group["params"])


def _values(entry: Any) -> Collection[Any]:
    if isinstance(entry, (dict, Mapping)):
        return entry.values()
    return entry if isinstance(entry, list | tuple) else [entry]


class _HostState:
    """What Python holds of an optimizer's state before a step.

    The device drops a failed step's writes, but Python has counted the step by then, and state
    that the step created would hold its error for good.
    """

    def __init__(self, optimizer: Optimizer) -> None:
        self._errors = native.late_errors.default()
        # An optimizer may keep its state in any form. Only that of a known parameter can be undone.
        state = getattr(optimizer, "state", None)
        self._state: Any = state if isinstance(state, Mapping) else {}
        self._started = {id(key): key for key, entry in self._state.items() if _values(entry)}
        self._counts = [
            (key, value, value.item())
            for key, entry in self._state.items()
            for value in _values(entry)
            if isinstance(value, Tensor) and value.is_cpu and value.dim() == 0
        ]

    def restore_if_failed(self) -> None:
        """After any other exception, such as Ctrl-C's, the writes so far stand."""
        if native.late_errors.default() == self._errors:
            return
        own = {id(key): key for key in self._state if getattr(key, "is_wick", False)}
        for key, count, value in self._counts:
            if id(key) in own:
                count.fill_(value)
        for identity in own.keys() - self._started.keys():
            del self._state[own[identity]]


# By identity, as an optimizer need not be hashable.
_steps_under_way = WeakIdKeyDictionary()


def _before_step(optimizer: Optimizer, *_: object) -> None:
    if torch.compiler.is_compiling() or not _uses_device(optimizer):
        return
    if (cut_short := _steps_under_way.pop(optimizer, None)) is not None:
        cut_short.restore_if_failed()
    _steps_under_way[optimizer] = _HostState(optimizer)


def _cut_after_step(optimizer: Optimizer, *_: object) -> None:
    """Each training step then gives the same trace, whether or not anything reads the loss."""
    if torch.compiler.is_compiling() or not _uses_device(optimizer):
        return
    before = _steps_under_way.pop(optimizer, None)
    try:
        native.flush.default()
    except Exception:
        if before is not None:
            before.restore_if_failed()
        raise


def default_form(
    choose: Callable[..., tuple[bool, bool]], params: list[Tensor], *args: Any, **kwargs: Any
) -> tuple[bool, bool]:
    """CPU defaults to a loop over parameters, and some `foreach` forms round differently."""
    fused, foreach = choose(params, *args, **kwargs)
    if foreach and not torch.compiler.is_compiling() and any(map(is_on_device, params)):
        return fused, not native.is_exact()
    return fused, foreach


def _try_shortcut(lists: tuple[Any, ...], settings: dict[str, Any]) -> bool:
    """Records a default step of Adam, if the device can take it whole."""
    if len(lists) != 6 or not lists[0] or not is_on_device(lists[0][0]):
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


def step(functional: Callable[..., None], *lists: Any, **settings: Any) -> None:
    """CPU's loop takes any setting as a tensor, and the `foreach` forms only the learning rate."""
    if (
        any(isinstance(value, Tensor) for name, value in settings.items() if name != "lr")
        and all(isinstance(each, list) for each in lists)
        and settings.get("foreach") is None
        and not settings.get("fused")
        and any(map(is_on_device, lists[0] if lists else settings["params"]))
    ):
        settings["foreach"] = False
    functional(*lists, **settings)


def step_adam(adam: Callable[..., None], *lists: Any, **settings: Any) -> None:
    if torch.compiler.is_compiling() or not _try_shortcut(lists, settings):
        step(adam, *lists, **settings)


def install() -> None:
    register_optimizer_step_pre_hook(_before_step)
    register_optimizer_step_post_hook(_cut_after_step)
