"""Finds a host read inside a layer loop with `explain()`, and times the model without it."""

import time
from typing import Any

import torch
from torch import Tensor, nn

import torch_wick


class Affine(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.log_scale = nn.Parameter(torch.randn(width) / 10)
        self.shift = nn.Parameter(torch.randn(width))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.leaky_relu(x * self.log_scale.exp() + self.shift, 0.5)


class Model(nn.Module):
    """A stack of invertible layers, as in a normalizing flow. It also sums their scales."""

    def __init__(self, width: int = 512, depth: int = 16) -> None:
        super().__init__()
        self.layers: Any = nn.ModuleList(Affine(width) for _ in range(depth))

    def forward(self, x: Tensor) -> tuple[Tensor, float]:
        total = 0.0
        for layer in self.layers:
            x = layer(x)
            total += layer.log_scale.sum().item()
        return x, total


class FixedModel(Model):
    def forward(self, x: Tensor) -> tuple[Tensor, float]:
        total = x.new_zeros(())
        for layer in self.layers:
            x = layer(x)
            total += layer.log_scale.sum()
        return x, total.item()


@torch.no_grad()
def examine(model: Model) -> None:
    model.to("wick")
    batch = torch.randn(32768, 512).to("wick")
    for _ in range(2):
        model(batch)
    with torch_wick.explain() as report:
        model(batch)
    print(report)

    times = []
    for _ in range(20):
        start = time.perf_counter()
        model(batch)
        times.append(time.perf_counter() - start)
    print(f"\n{type(model).__name__}: {sorted(times)[len(times) // 2] * 1e3:.2f} ms a step\n")


if __name__ == "__main__":
    examine(Model())
    examine(FixedModel())
