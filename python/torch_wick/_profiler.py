"""Makes PyTorch's profiler ask the device for its time."""

from collections.abc import Callable
from typing import Any


def time_by_events(initialise: Callable[..., None], *args: Any, **settings: Any) -> None:
    """Kineto has no tracer for the device. Without Kineto, the profiler takes the device's time
    from events around each operator."""
    if settings.get("use_device") == "wick":
        settings |= {"use_kineto": False, "use_cpu": True}
    initialise(*args, **settings)
