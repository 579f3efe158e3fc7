"""Files for aarch64 give eager's answers, under qemu. `make test-deploy` builds their runtime."""

import itertools
from pathlib import Path

import pytest
import torch
from torch import nn
from torch.export import Dim

import torch_wick
import version_1
from exporting import convolutional, encoder, run_file, wick_run
from oracle import assert_same
from report import distance

RUNNER = Path(__file__).parents[2] / "build-aarch64/wick-run"
# The first has no dot products.
PROCESSORS = {"cortex-a72": "neon", "neoverse-n1": "neon+dotprod"}

pytestmark = pytest.mark.filterwarnings("ignore:wick. quantize left")


@pytest.fixture(autouse=True)
def inference():
    with torch.no_grad():
        yield


def emulated(processor):
    return "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu", "-cpu", processor, RUNNER


def on_arm(path, *inputs, outputs=1, processor="cortex-a72"):
    return run_file(path, inputs, outputs, command=emulated(processor))


def test_a_convolutional_network(exports):
    model, x = convolutional(), torch.randn(2, 3, 70, 70)
    path = exports.write(model, x, isa=["neon"])
    assert_same(on_arm(path, x), [model(x)])
    with pytest.raises(RuntimeError, match="has code for neon, and this processor cannot run"):
        torch_wick.load(path)


def test_a_transformer_at_several_sizes(exports):
    model, sizes = encoder(), (Dim("batch", min=1, max=8), Dim("length", min=1, max=128))
    path = exports.write(model, torch.randint(50, (2, 9)), isa=["neon"], dynamic_shapes=[sizes])
    for shape in itertools.product((1, 3), (1, 5, 70)):
        tokens = torch.randint(50, shape)
        assert_same(on_arm(path, tokens), [model(tokens)])


@pytest.mark.parametrize("scheme", ["int8", "int4", "calibrated"])
def test_quantized_models_with_and_without_dot_products(exports, scheme):
    if scheme == "calibrated":
        x = torch.randn(2, 3, 40, 40)
        model = torch_wick.quantize(convolutional(), "int8", calibration=[x])
    else:
        x = torch.randn(13, 96)
        layers = nn.Sequential(nn.Linear(96, 160), nn.GELU(), nn.Linear(160, 37))
        model = torch_wick.quantize(layers, scheme)
    path = exports.write(model, x, isa=["neon"])
    for processor, code in PROCESSORS.items():
        assert f"{code} (in use)" in wick_run("--info", path, command=emulated(processor)).stdout
        assert distance(on_arm(path, x, processor=processor)[0], model(x)) < 2e-2


@pytest.mark.parametrize("processor", PROCESSORS)
def test_sums_of_bytes_are_exact_at_their_extremes(exports, processor):
    left, right = (
        torch.tensor([-128, 127])[torch.randint(2, s)].char() for s in ((19, 515), (515, 21))
    )
    left[0], right[:, 0] = -128, -128
    path = exports.write(lambda x: torch._int_mm(x, right), left, isa=["neon"])
    assert torch.equal(on_arm(path, left, processor=processor)[0], left.int() @ right.int())


def test_the_file_of_version_1(tmp_path):
    (path := tmp_path / "model.wick").write_bytes(version_1.PATH.read_bytes())
    tokens = torch.tensor([3, 1, 4, 1, 5])
    assert_same(on_arm(path, tokens, outputs=2), list(version_1.Model()(tokens).values()))
