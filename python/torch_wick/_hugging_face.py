"""Adds the device where Hugging Face's libraries keep fixed lists of devices."""

import sys
from types import ModuleType
from typing import Any

import torch

from ._patches import when_imported, wrap


def _adapt_kernels(kernels: ModuleType) -> None:
    """`train()` and `eval()` ask it for layers by the device's name, which it checks against a
    list. Past that check it finds none for the device, and keeps the model's own."""
    if (kernelize := getattr(kernels, "kernelize", None)) is not None:
        wrap(
            sys.modules[kernelize.__module__],
            "_validate_device_type",
            lambda validate, name: None if name == "wick" else validate(name),
        )


def _adapt_accelerate(module: Any) -> None:
    """It knows no backend for the device, so that each rank would train alone. CPU's serves."""

    def prepare_backend(prepare: Any, state: Any, cpu: bool = False, *args: Any) -> Any:
        backend, kind = prepare(state, True, *args)
        if not cpu and kind == "MULTI_CPU":
            state.device = torch.device("wick", 0)
        return backend, kind

    wrap(getattr(module, "PartialState", None), "_prepare_backend", prepare_backend)


def _adapt_training_arguments(module: Any) -> None:
    """Accelerate puts the model on the device, and `Trainer` would put its batches on the CPU."""
    arguments = module.TrainingArguments
    listed_device = arguments.device.fget

    def device(self: Any) -> Any:
        listed = listed_device(self)
        chosen = getattr(self.distributed_state, "device", listed)
        return torch.device("wick", 0) if chosen.type == "wick" else listed

    arguments.device = property(device, doc=arguments.device.__doc__)
    wrap(module, "is_torch_bf16_gpu_available", lambda _: True)


def install() -> None:
    when_imported("kernels", _adapt_kernels)
    when_imported("accelerate.state", _adapt_accelerate)
    when_imported("transformers.training_args", _adapt_training_arguments)
