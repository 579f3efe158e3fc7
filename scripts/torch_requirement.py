"""Tells scikit-build-core which PyTorch a wheel requires: the release that it is built against."""

from collections.abc import Mapping
from importlib.metadata import version


def dynamic_metadata(settings: Mapping[str, object], project: object) -> dict[str, list[str]]:
    # PyTorch's C++ ABI may change with any release, but not with a label such as +cpu.
    release, _, _ = version("torch").partition("+")
    return {"dependencies": [f"torch=={release}"]}


def dynamic_wheel(settings: Mapping[str, object]) -> dict[str, bool]:
    """A source archive promises no release, as it can be built against any."""
    return {"dependencies": True}
