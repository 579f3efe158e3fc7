#!/usr/bin/env python3
"""The machine's peaks, on PyTorch's number of threads, as `profile()` measures them."""

import torch

import torch_wick  # noqa: F401


def measured_peak() -> float:
    """Float32 operations a second."""
    return float(torch.ops.wick.peaks()[0])


def describe() -> str:
    operations, *levels = (f"{rate / 1e9:.0f}" for rate in torch.ops.wick.peaks())
    return f"peaks: {operations} GFLOP/s; {', '.join(levels)} GB/s from L1, L2, L3 and memory"


if __name__ == "__main__":
    print(describe())
