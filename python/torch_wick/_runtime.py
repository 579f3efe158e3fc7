"""Where work runs, running what is pending, and counting what ran."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from ._library import native


def look_for_plugins() -> None:
    native.look_for_plugins_in([folder or "." for folder in sys.path if isinstance(folder, str)])


def set_target(name: str | os.PathLike[str]) -> None:
    """Choose where the device computes, before the first tensor is made on it.

    `name` is "cpu", "xla-cpu", "cuda", "xpu", "rocm", or the path of a PJRT plug-in.
    """
    look_for_plugins()
    native.set_target(os.fspath(name))


def sync() -> None:
    """Run everything that is pending, on all threads. Only timing code needs this."""
    native.sync()


@contextmanager
def watching(start: Callable[[], object], stop: Callable[[], object]) -> Iterator[None]:
    """Has a tool on for exactly the work that the block records."""
    native.sync()
    start()
    try:
        yield
        native.sync()
    finally:
        stop()


def metrics() -> dict[str, Any]:
    """What the device has done since the last reset. docs/reference.md lists the keys."""
    counters, compile_seconds, library_calls, fallbacks = native.metrics()
    return {
        **counters,
        "compile_seconds": compile_seconds,
        "library_calls": library_calls,
        "fallbacks": fallbacks,
    }


def reset_metrics() -> None:
    """Set every counter to zero. Caches and pending work stay as they are."""
    native.reset_metrics()
