#!/usr/bin/env python3
"""Times matrix products beside eager's, as a share of what the machine can do.

The peak is that of a loop of multiply-adds, and the bandwidth that of the faster large sum. A
product of few rows goes through more weights than any cache holds.
"""

import functools
from collections.abc import Callable

import torch
from torch import Tensor

import torch_wick
from layers import race, synced
from peak import measured_peak

LAYERS = ((512, 576, 1536), (512, 1536, 576), (1024, 384, 384), (197, 768, 3072))
BATCHES = ((96, 128, 64, 128), (12, 512, 512, 64))
STREAMED_WEIGHTS = (48, 1536, 1536)
ROUNDS = 3


def operand(shape: tuple[int, ...], is_transposed: bool) -> Tensor:
    return torch.randn(shape).mT.contiguous().mT if is_transposed else torch.randn(shape)


def best_seconds(function: Callable[..., object], *operands: Tensor) -> list[float]:
    """Eager's and wick's."""
    moved = [tensor.to("wick") for tensor in operands]
    rounds = [
        race(lambda: function(*operands), lambda: synced(function(*moved))) for _ in range(ROUNDS)
    ]
    return [min(times) for times in zip(*rounds, strict=True)]


def product(a: Tensor, b: Tensor, *, changes: bool) -> Tensor:
    result = a @ b
    if changes:
        b[..., :1, :1].neg_()
    return result


def stream(x: Tensor, *weights: Tensor) -> list[Tensor]:
    return [torch.nn.functional.linear(x, weight) for weight in weights]


def time_products(peak: float) -> None:
    print("share of the peak, wick (eager); T is transposed, and `kept` has unchanged weights")
    for *batch, m, k, n in (*LAYERS, *BATCHES):
        cells = []
        for form in ("kept", "NN", "NT", "TN", "TT"):
            a = operand((*batch, m, k), form[0] == "T")
            b = operand((*batch, k, n), form[1] != "N")
            theirs, ours = best_seconds(functools.partial(product, changes=form != "kept"), a, b)
            ideal = 2 * a.numel() * n / peak
            cells.append(f"{form} {ideal / ours:4.0%} ({ideal / theirs:4.0%})")
        print(f"{'x'.join(map(str, (*batch, m, k, n))):16}", *cells, sep="  ", flush=True)


def time_few_rows() -> None:
    weights = torch.randn(STREAMED_WEIGHTS)
    bandwidth = weights.nbytes / min(best_seconds(torch.sum, weights))
    print(f"share of {bandwidth / 1e9:.0f} GB/s, wick (eager)")
    layers = [layer.clone() for layer in weights]
    for rows in (1, 2, 4, 8):
        x = torch.randn(rows, weights.shape[-1])
        theirs, ours = best_seconds(stream, x, *layers)
        ideal = weights.nbytes / bandwidth
        print(f"{rows} rows  {ideal / ours:4.0%} ({ideal / theirs:4.0%})", flush=True)


@torch.no_grad()
def main() -> None:
    torch_wick.set_options(compile="always")
    peak = measured_peak()
    print(f"measured peak {peak / 1e9:.0f} GFLOP/s")
    time_products(peak)
    time_few_rows()


if __name__ == "__main__":
    main()
