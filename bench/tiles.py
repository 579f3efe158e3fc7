#!/usr/bin/env python3
"""Checks the cost models' choices against a measured search.

Each candidate is a setting of WICK_TILES, in a process of its own, and they take turns. A layer is
repeated with other weights, so that those come from as far away as in a network.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import time
import warnings
from collections.abc import Callable
from multiprocessing.connection import Connection

import torch
import torch.nn.functional as F
from torch import Tensor

CHOSEN = ""
CANDIDATES = (
    *(f"vectors={vectors}" for vectors in (1, 2, 3, 4, 5)),
    *(f"rows={rows}" for rows in (4, 5, 7)),
    *(f"winograd={side}" for side in (0, 2, 4)),
)
# Rows, terms and columns.
PRODUCTS = (
    *((4, 1024, 1024), (16, 384, 768), (49, 440, 440), (49, 960, 160), (49, 2048, 512)),
    *((77, 768, 768), (196, 480, 80), (196, 112, 672), (196, 200, 184), (197, 384, 1152)),
    *((361, 728, 728), (784, 40, 120), (1024, 384, 384), (3136, 24, 72), (3136, 144, 24)),
)
# Images, inputs, outputs, the side of the map, taps and groups.
CONVOLUTIONS = (
    *((1, 64, 64, 56, 3, 1), (1, 128, 32, 56, 3, 1), (1, 128, 32, 14, 3, 1), (1, 128, 32, 7, 3, 1)),
    *((1, 256, 256, 14, 3, 1), (3, 256, 256, 13, 3, 1), (1, 512, 512, 7, 3, 1)),
    *((3, 512, 512, 7, 3, 1), (1, 448, 384, 8, 3, 1), (1, 96, 96, 35, 3, 1), (8, 32, 32, 32, 3, 1)),
    *((1, 16, 16, 96, 3, 1), (1, 48, 64, 35, 5, 1), (1, 208, 208, 14, 3, 13)),
)
WEIGHT_BYTES = 48 << 20
MOST_OPERATIONS = 4e9
MOST_LAYERS = 48
TURN_SECONDS = 0.02
SETTLE_SECONDS = 0.01

Layer = Callable[[Tensor, Tensor], Tensor]


def operands(shape: tuple[int, ...]) -> tuple[Layer, Tensor, Tensor]:
    if len(shape) == 3:
        rows, terms, columns = shape
        return F.linear, torch.randn(rows, terms), torch.randn(columns, terms)
    images, inputs, outputs, side, taps, groups = shape
    x = torch.randn(images, side + taps - 1, side + taps - 1, inputs).permute(0, 3, 1, 2)
    weight = torch.randn(outputs, inputs // groups, taps, taps)
    return lambda x, weight: F.conv2d(x, weight, groups=groups), x, weight


def program(shape: tuple[int, ...], number: int) -> Callable[[], float]:
    """It gives the seconds of one layer."""
    import torch_wick

    layer, x, weight = operands(shape)
    work = 2 * x.numel() / x.shape[1] * weight.numel()
    layers = math.ceil(min(WEIGHT_BYTES / weight.nbytes, MOST_OPERATIONS / work, MOST_LAYERS))
    x, weights = x.to("wick"), [weight.to("wick") for _ in range(layers)]

    def run() -> float:
        with torch_wick.profile() as profile:
            results = [layer(x, each).relu() for each in weights]
            # Programs of one structure would share their tiles.
            results += [torch.zeros(1, device="wick") for _ in range(number)]
        return sum(each.seconds for each in profile.kernels if each.operations) / layers

    return run


@torch.no_grad()
def serve(candidate: str, shapes: list[tuple[int, ...]], pipe: Connection) -> None:
    os.environ.update(WICK_TILES=candidate, WICK_COMPILE="always", WICK_OVERLAP="never")
    warnings.filterwarnings("ignore", "wick: a program has been compiled again")
    present, run = 0, program(shapes[0], 0)
    while (number := pipe.recv()) is not None:
        if number != present:
            present, run = number, program(shapes[number], number)
        start, times = time.perf_counter(), [run(), run()]
        while time.perf_counter() - start < TURN_SECONDS:
            times.append(run())
        pipe.send(min(times))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--candidates", nargs="+", default=CANDIDATES)
    args = parser.parse_args()
    shapes: list[tuple[int, ...]] = [*PRODUCTS, *CONVOLUTIONS]
    pipes = {}
    for candidate in (CHOSEN, *args.candidates):
        pipes[candidate], theirs = multiprocessing.Pipe()
        multiprocessing.Process(target=serve, args=(candidate, shapes, theirs), daemon=True).start()
        theirs.close()
    losses = []
    for number, shape in enumerate(shapes):
        best = {each: math.inf for each in pipes if len(shape) > 3 or "winograd" not in each}
        for candidate in [*best] * args.rounds:
            time.sleep(SETTLE_SECONDS)
            pipes[candidate].send(number)
            best[candidate] = min(best[candidate], pipes[candidate].recv())
        losses.append(best[CHOSEN] / min(best.values()))
        closest = sorted(best.keys() - {CHOSEN}, key=best.__getitem__)[:3]
        others = ", ".join(f"{each} {best[each] / best[CHOSEN]:.2f}" for each in closest)
        print(f"{shape!s:28}{best[CHOSEN] * 1e6:8.1f} µs   {others}", flush=True)
    print(
        f"the models' time over the best found: {statistics.geometric_mean(losses):.3f} in"
        f" geometric mean, {max(losses):.2f} at worst"
    )


if __name__ == "__main__":
    main()
