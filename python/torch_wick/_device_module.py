"""`torch.wick`: what PyTorch and its libraries look up on a device's module."""

from contextlib import AbstractContextManager, nullcontext

import torch

from ._runtime import sync

Device = torch.device | str | int | None


def is_available() -> bool:
    return True


def is_initialized() -> bool:
    return True


def device_count() -> int:
    return 1


def current_device() -> int:
    return 0


def set_device(device: Device) -> None:
    index = device if device is None or isinstance(device, int) else torch.device(device).index
    if index is not None and index > 0:
        raise RuntimeError(f"wick: there is one device, wick:0, and no wick:{index}")


def device(device: Device) -> AbstractContextManager[None]:
    set_device(device)
    return nullcontext()


def synchronize(device: Device = None) -> None:
    sync()


# There is one stream, in which work is ordered by its data.

Stream = torch.Stream
Event = torch.Event


def current_stream(device: Device = None) -> torch.Stream:
    return torch.accelerator.current_stream(device)


def stream(stream: torch.Stream | None) -> AbstractContextManager[None]:
    return nullcontext()


empty_cache = torch.accelerator.empty_cache
memory_stats = torch.accelerator.memory_stats
memory_allocated = torch.accelerator.memory_allocated
max_memory_allocated = torch.accelerator.max_memory_allocated
memory_reserved = torch.accelerator.memory_reserved
max_memory_reserved = torch.accelerator.max_memory_reserved
reset_peak_memory_stats = torch.accelerator.reset_peak_memory_stats


def get_amp_supported_dtype() -> list[torch.dtype]:
    return [torch.bfloat16, torch.float16]


# The device draws from the CPU's generator, so these act on that one.


def manual_seed(seed: int) -> None:
    torch.default_generator.manual_seed(seed)


manual_seed_all = manual_seed


def get_rng_state(device: Device = None) -> torch.Tensor:
    return torch.get_rng_state()


def set_rng_state(new_state: torch.Tensor, device: Device = None) -> None:
    torch.set_rng_state(new_state)


def _is_in_bad_fork() -> bool:
    return False
