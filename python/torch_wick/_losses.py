"""Holds to CPU's choices the losses that PyTorch writes in Python."""

from typing import Any

import torch

from ._patches import Function


def _as_cpu(value: object) -> object:
    return (
        torch.device("cpu") if isinstance(value, torch.device) and value.type == "wick" else value
    )


def choose_as_on_cpu(choose: Function, *args: Any, **kwargs: Any) -> Any:
    return choose(*map(_as_cpu, args), **{name: _as_cpu(each) for name, each in kwargs.items()})
