"""Settings, for a thread or for the process."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch

from ._library import native

_CHOICES: dict[str, tuple[object, ...]] = {
    "numerics": ("fast", "exact"),
    "compile": ("auto", "always", "never"),
    "convolution": ("auto", "direct"),
    "freeze": (False, True),
}
_KEYS = (*_CHOICES, "decompose")


def _operator_name(operator: object) -> str:
    """`name` or `name.overload`, from that, a qualified name or an operator of `torch.ops`."""
    name = str(operator).removeprefix("aten::").removeprefix("aten.")
    base, _, overload = name.partition(".")
    packet: Any = getattr(torch.ops.aten, base, None) if base.isidentifier() else None
    if not hasattr(packet, "overloads") or (overload and overload not in packet.overloads()):
        raise ValueError(
            f"wick: decompose takes names of ATen operators, such as 'gelu' or 'add.Tensor', "
            f"and there is no {operator!r}"
        )
    return name.removesuffix(".default")


def _operator_names(operators: object) -> list[str]:
    if isinstance(operators, str) or not isinstance(operators, Iterable):
        operators = [operators]
    return [_operator_name(operator) for operator in operators]


def checked(settings: Mapping[str, Any]) -> tuple[Any, ...]:
    for key, value in settings.items():
        if key not in _KEYS:
            raise ValueError(f"wick: there is no option {key!r}; the options are {_KEYS}")
        if key in _CHOICES and value not in _CHOICES[key]:
            raise ValueError(f"wick: {key} must be one of {_CHOICES[key]}, not {value!r}")
    names = _operator_names(settings["decompose"]) if "decompose" in settings else None
    return settings.get("numerics"), settings.get("compile"), names, settings.get("convolution")


@contextmanager
def _applied(changes: tuple[Any, ...]) -> Iterator[None]:
    native.change_options(True, *changes)
    try:
        yield
    finally:
        native.restore_options()


def options(**settings: Any) -> AbstractContextManager[None]:
    """Apply the settings to the operators that this thread calls within the block."""
    return _applied(checked(settings))


def set_options(**settings: Any) -> None:
    """Apply the settings to the whole process, outside any `options` block that overrides them."""
    native.change_options(False, *checked(settings))
