"""The model in version-1.wick, which was written by running this file. Change neither of them.

It uses most of the format: a size, state, a check, a save, a scalar that follows the size, weights
that are packed at loading, and a call of the C library.
"""

from pathlib import Path

import torch
from torch import nn

import torch_wick

PATH = Path(__file__).with_name("version-1.wick")


def pattern(*shape):
    """The same under every release of PyTorch, as its random numbers need not be."""
    return ((torch.arange(torch.Size(shape).numel()) * 37 % 101 - 50) / 64).view(shape)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.weight = nn.Parameter(pattern(10, 16)), nn.Parameter(pattern(24, 16))
        self.register_buffer("seen", torch.zeros(10))

    def forward(self, tokens):
        self.seen[tokens[:1]] += 1
        scores = (self.table[tokens] @ self.weight.t()).relu() + self.weight[:, 0]
        return {"scores": scores / tokens.shape[0] + self.seen[3], "rest": self.seen.fmod(3)}


if __name__ == "__main__":
    length = torch.export.Dim("length", min=1, max=6)
    torch_wick.export(
        Model(),
        (torch.tensor([3, 1, 4]),),
        PATH,
        dynamic_shapes=[{0: length}],
        isa=["avx2", "sse2", "neon"],
    )
