"""Caches are bounded, and what is derived from a model dies with it."""

import ctypes
import gc

import pytest
import torch
from torch import nn

import torch_wick
from compiling import compiled
from oracle import assert_generated

pytestmark = pytest.mark.usefixtures("always")

MIB = 1 << 20


class MallocFigures(ctypes.Structure):
    _fields_ = (("words", ctypes.c_size_t * 10),)


def bytes_in_use():
    """What the C library has handed out, from its heap and from mappings."""
    read = ctypes.CDLL(None).mallinfo2
    read.restype = MallocFigures
    words = read().words
    return words[4] + words[7]


@torch.no_grad()
def test_memory_stays_flat_over_two_thousand_shapes():
    model = nn.Sequential(nn.Linear(8, 64), nn.ReLU(), nn.LayerNorm(64)).to("wick")
    data = torch.randn(2600, 8).to("wick")
    rows = (600 + torch.randperm(2000)).tolist()
    for number, length in enumerate(rows):
        if number == 200:
            before = bytes_in_use()
        assert model(data[:length]).cpu().shape == (length, 64)
    assert bytes_in_use() - before < 8 * MIB
    assert torch_wick.metrics()["compiles"] < 10
    assert_generated()


@torch.no_grad()
@pytest.mark.parametrize("device", ["wick", "cpu"])
def test_deleting_a_model_frees_its_packed_weights(device):
    def call(model, x):
        return model(x)

    def use_a_model():
        model = nn.Linear(1024, 1024, bias=False, device=device)
        forward(model, torch.ones(16, 1024, device=device)).cpu()

    forward = call if device == "wick" else compiled(call, freeze=True)
    use_a_model()  # Dynamo keeps this one's shapes and the library its blocks.
    gc.collect()
    before = bytes_in_use()
    torch_wick.reset_metrics()
    for _ in range(6):
        use_a_model()
    gc.collect()
    assert torch_wick.metrics()["recipes_run"] == 6
    assert bytes_in_use() - before < 2 * MIB
