"""Finds a host read inside a layer loop with `explain()`, and times the model without it."""

import time

import torch
from torch import Tensor, nn

import torch_wick


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.up = nn.Linear(width, 2 * width)
        self.down = nn.Linear(2 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        update: Tensor = self.down(nn.functional.gelu(self.up(self.norm(x))))
        return x + update


class Model(nn.Module):
    """It keeps each layer's largest activation, for a dashboard."""

    def __init__(self, width: int = 64, depth: int = 24) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(Block(width) for _ in range(depth))

    def forward(self, x: Tensor) -> tuple[Tensor, list[float]]:
        peaks = []
        for block in self.blocks:
            x = block(x)
            peaks.append(x.detach().abs().max().item())
        return x, peaks


class FixedModel(Model):
    def forward(self, x: Tensor) -> tuple[Tensor, list[float]]:
        peaks = []
        for block in self.blocks:
            x = block(x)
            peaks.append(x.detach().abs().max())
        return x, torch.stack(peaks).tolist()


@torch.no_grad()
def examine(model: Model) -> None:
    model.to("wick")
    batch = torch.randn(32, 64).to("wick")
    for _ in range(2):
        model(batch)
    with torch_wick.explain() as report:
        model(batch)
    print(report)

    times = []
    for _ in range(200):
        start = time.perf_counter()
        model(batch)
        times.append(time.perf_counter() - start)
    print(f"\n{type(model).__name__}: {sorted(times)[len(times) // 2] * 1e3:.2f} ms a step\n")


if __name__ == "__main__":
    examine(Model())
    examine(FixedModel())
