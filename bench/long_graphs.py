#!/usr/bin/env python3
"""Times the recording and compiling of graphs of two lengths. The ratio should be about ten."""

import time
from collections.abc import Callable

import torch
from torch import Tensor

import torch_wick

Step = Callable[[Tensor, Tensor], Tensor]

SHORT = 300
ROUNDS = 3


def pointwise(x: Tensor, _: Tensor) -> Tensor:
    return (x + 1).neg()


def layers(x: Tensor, weight: Tensor) -> Tensor:
    return (x @ weight).softmax(1) + x


def in_place(x: Tensor, _: Tensor) -> Tensor:
    x[1:].add_(x[0])
    return x.neg_()


def seconds_to_run(step: Step, steps: int) -> float:
    x = torch.ones(4, 8).to("wick").clone()
    # A loop over one weight would be cut at its period.
    weights = [torch.ones(8, 8).to("wick") for _ in range(steps)]
    start = time.perf_counter()
    for weight in weights:
        x = step(x, weight)
    torch_wick.sync()
    return time.perf_counter() - start


def main() -> None:
    torch_wick.set_options(compile="always")
    print(f"{'seconds':12}{SHORT:8}{10 * SHORT:8}{'ratio':>8}")
    for step in (pointwise, layers, in_place):
        # Each round has a length of its own, or it would find its program in the cache.
        short, long = (
            min(seconds_to_run(step, steps + more) for more in range(ROUNDS))
            for steps in (SHORT, 10 * SHORT)
        )
        print(f"{step.__name__:12}{short:8.3f}{long:8.3f}{long / short:8.1f}")


if __name__ == "__main__":
    main()
