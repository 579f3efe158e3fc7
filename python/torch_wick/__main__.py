"""Prints what wick runs on, and checks that it works."""

import argparse
import copy
import platform
import sys
from collections.abc import Callable
from importlib import metadata
from pathlib import Path

import torch
from torch import Tensor, nn

import torch_wick

from ._layout import amount
from ._library import native


def _own_version() -> str:
    try:
        return metadata.version("torch-wick")
    except metadata.PackageNotFoundError:
        return "not installed as a package"


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())


def _cache() -> str:
    folder, is_usable, kernels, size = native.describe_cache()
    if not is_usable:
        return f"{folder or 'no folder'}: not usable"
    return f"{folder}: {amount(kernels, 'kernel')}, {size / 2**20:.1f} MiB"


def _facts() -> dict[str, str]:
    llvm, (isa, vector_bytes, registers, dots), caches = native.describe_machine()
    return {
        "wick": _own_version(),
        "PyTorch": torch.__version__,
        "Python": platform.python_version(),
        "LLVM": llvm,
        "processor": _processor(),
        "instructions": f"{isa}: {registers} registers of {8 * vector_bytes} bits",
        "dot products": ", ".join(dots) or "none",
        **{f"L{level} cache": f"{size >> 10} KiB" for level, size in enumerate(caches, 1)},
        "target": native.describe_target(),
        "threads": str(torch.get_num_threads()),
        "disk cache": _cache(),
    }


def _gradients(model: nn.Module, images: Tensor, device: str) -> Tensor:
    placed = copy.deepcopy(model).to(device)
    placed(images.to(device)).square().mean().backward()
    return torch.cat([p.grad.flatten() for p in placed.parameters() if p.grad is not None]).cpu()


def _check_training(numerics: str, tolerance: float) -> str:
    torch.manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(8 * 6 * 6, 10))
    images = torch.randn(4, 3, 8, 8)
    torch_wick.reset_metrics()
    with torch_wick.options(numerics=numerics), torch_wick.verify():
        got = _gradients(model, images, "wick")
    torch.testing.assert_close(got, _gradients(model, images, "cpu"), rtol=0, atol=tolerance)
    kernels = torch_wick.metrics()["kernel_launches"]
    # An accelerator leaves exact numerics to PyTorch's kernels.
    if kernels == 0 and (numerics == "fast" or native.describe_target() == "cpu"):
        raise RuntimeError("no generated code ran")
    return f"a small network's gradients match eager's, through {amount(kernels, 'kernel')}"


_CHECKS: dict[str, Callable[[], str]] = {
    "fast numerics": lambda: _check_training("fast", 1e-5),
    "exact numerics": lambda: _check_training("exact", 0),
}


def _show(name: str, fact: str) -> None:
    print(f"{name:<16}{fact}", flush=True)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m torch_wick", description=__doc__)
    parser.add_argument("--clear-cache", action="store_true", help="only empty the disk cache")
    if parser.parse_args(arguments).clear_cache:
        _show("before", _cache())
        native.clear_cache()
        _show("after", _cache())
        _, is_usable, kernels, _ = native.describe_cache()
        return 0 if is_usable and kernels == 0 else 1

    for name, fact in _facts().items():
        _show(name, fact)
    failures = 0
    for name, check in _CHECKS.items():
        try:
            _show(name, f"ok: {check()}")
        except (AssertionError, RuntimeError) as error:
            failures += 1
            _show(name, f"FAILED: {error}")
    return min(failures, 1)


if __name__ == "__main__":
    sys.exit(main())
