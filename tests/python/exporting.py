"""Exports models, and compares their files with eager."""

import copy
import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_structure

import torch_wick
from oracle import assert_same

WICK_RUN = Path(sys.executable).with_name("wick-run")
# One instruction set compiles several times sooner than all.
ISA = "avx2" if torch.cpu._is_avx2_supported() else "sse2"


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


class Exports:
    """Keeps its files in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count()

    def write(self, model, *args, isa=(ISA,), **settings):
        path = self.folder / f"model{next(self._numbers)}.wick"
        model = model if isinstance(model, nn.Module) else Function(model)
        torch_wick.export(model, args, path, isa=isa, **settings)
        return path

    def load(self, model, *args, **settings):
        return torch_wick.load(self.write(model, *args, **settings))


@torch.no_grad()
def assert_agrees(loaded, model, *args, **kwargs):
    """In its results, and in what it does to its arguments."""
    ours, theirs = copy.deepcopy((args, kwargs)), copy.deepcopy((args, kwargs))
    got, want = (loaded(*ours[0], **ours[1]), ours), (model(*theirs[0], **theirs[1]), theirs)
    assert tree_structure(got) == tree_structure(want)
    for own, other in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if isinstance(other, torch.Tensor):
            # A file's results are row-major.
            own, other = (x.clone(memory_format=torch.contiguous_format) for x in (own, other))
            assert_same(own, other, inputs=tree_leaves((args, kwargs)))
        else:
            assert own == other


def wick_run(*arguments, command=(WICK_RUN,)):
    return subprocess.run([*command, *map(str, arguments)], capture_output=True, text=True)


def run_file(path, inputs, outputs=1, flags=(), command=(WICK_RUN,)):
    """By way of .npy files beside it."""
    sources = [path.with_suffix(f".in{place}.npy") for place in range(len(inputs))]
    results = [path.with_suffix(f".out{place}.npy") for place in range(outputs)]
    for source, tensor in zip(sources, inputs, strict=True):
        np.save(source, tensor.numpy())
    finished = wick_run(*flags, path, *sources, "-o", *results, command=command)
    assert finished.returncode == 0, finished.stderr
    return [torch.from_numpy(np.load(result)) for result in results]


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.Hardswish(), nn.Conv2d(32, 32, 5, 1, 2, groups=32)),
        *(nn.Conv2d(32, 24, 1), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(24, 10)),
    ).eval()


def encoder():
    layer = nn.TransformerEncoderLayer(64, 4, 96, activation="gelu", batch_first=True)
    return nn.Sequential(nn.Embedding(50, 64), layer, nn.Linear(64, 7)).eval()
