#!/usr/bin/env python3
"""Times a step with sparse gradients, for a table and for one ten times as long."""

import statistics
import time
from collections.abc import Callable

import torch
from torch import nn

import torch_wick

ROWS, WIDTH, BATCH = 100_000, 32, 4096
OPTIMIZERS = (torch.optim.SGD, torch.optim.Adagrad, torch.optim.SparseAdam)


def timed_step(kind: Callable[..., torch.optim.Optimizer], rows: int) -> Callable[[], float]:
    table = nn.Embedding(rows, WIDTH, sparse=True).to("wick")
    optimizer = kind(table.parameters(), lr=0.01)

    def step() -> float:
        ids = torch.randint(rows, (BATCH,)).to("wick")
        start = time.perf_counter()
        optimizer.zero_grad()
        table(ids).square().sum().backward()
        optimizer.step()
        torch_wick.sync()
        return time.perf_counter() - start

    return step


def main() -> None:
    torch_wick.set_options(compile="always")
    print(f"{'optimizer':12}{'ms':>8}{'tenfold':>9}{'ratio':>7}")
    for kind in OPTIMIZERS:
        small, large = timed_step(kind, ROWS), timed_step(kind, 10 * ROWS)
        turns = [(small(), large()) for _ in range(100)]
        first, second = map(statistics.median, zip(*turns[20:], strict=True))
        print(f"{kind.__name__:12}{first * 1e3:8.2f}{second * 1e3:9.2f}{second / first:7.2f}")


if __name__ == "__main__":
    main()
