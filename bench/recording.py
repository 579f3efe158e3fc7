#!/usr/bin/env python3
"""Times the recording of an operator beside eager's run of it on four elements.

Both include the call from Python. The device's time leaves out `sync()`, which runs and frees the
trace. The two take turns, and each figure is a median.
"""

import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

import torch_wick

CALLS = 500
ROUNDS = 41

# Each takes a 2x2 matrix, the same as an image of two channels, a 1x1 filter, a pair and indices.
CASES: dict[str, Callable[..., object]] = {
    "add": lambda x, image, kernel, pair, index: x + x,
    "mul by a number": lambda x, image, kernel, pair, index: x * 0.5,
    "relu": lambda x, image, kernel, pair, index: x.relu(),
    "sigmoid": lambda x, image, kernel, pair, index: x.sigmoid(),
    "clone": lambda x, image, kernel, pair, index: x.clone(),
    "cast": lambda x, image, kernel, pair, index: x.double(),
    "sum": lambda x, image, kernel, pair, index: x.sum(1),
    "softmax": lambda x, image, kernel, pair, index: x.softmax(1),
    "cat": lambda x, image, kernel, pair, index: torch.cat((x, x)),
    "embedding": lambda x, image, kernel, pair, index: torch.embedding(x, index),
    "mm": lambda x, image, kernel, pair, index: x.mm(x),
    "linear": lambda x, image, kernel, pair, index: F.linear(x, x, pair),
    "layer_norm": lambda x, image, kernel, pair, index: torch.layer_norm(x, (2,), pair, pair),
    "batch_norm": lambda x, image, kernel, pair, index: F.batch_norm(image, pair, pair, pair, pair),
    "conv2d": lambda x, image, kernel, pair, index: F.conv2d(image, kernel),
}


def operands_on(device: str) -> list[Tensor]:
    floats = [torch.rand(shape) for shape in [(2, 2), (1, 2, 1, 2), (2, 2, 1, 1), (2,)]]
    return [tensor.to(device) for tensor in (*floats, torch.arange(2))]


def microseconds(case: Callable[..., object], operands: list[Tensor]) -> float:
    start = time.perf_counter()
    for _ in range(CALLS):
        case(*operands)
    seconds = time.perf_counter() - start
    torch_wick.sync()
    return 1e6 * seconds / CALLS


def main() -> None:
    sides = [operands_on("cpu"), operands_on("wick")]
    print("| Operator | Eager, µs | Recording, µs | Ratio |\n|---|---|---|---|")
    for name, case in CASES.items():
        rounds = [[microseconds(case, side) for side in sides] for _ in range(ROUNDS)]
        eager, ours = map(statistics.median, zip(*rounds, strict=True))
        print(f"| {name} | {eager:.2f} | {ours:.2f} | {ours / eager:.2f} |")


if __name__ == "__main__":
    main()
