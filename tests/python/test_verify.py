"""`verify()` finds a wrong lowering, and does not take rounding for one."""

import json
import runpy
import struct
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import processes
import torch_wick
from places import here
from wick_backend._library import _find_library

# It runs with a copy of the library in which one coefficient of GELU's lowering is wrong.
PLANTED = """
import json, os, runpy, torch
load = torch.ops.load_library
torch.ops.load_library = lambda _: load(os.environ["PLANTED_LIBRARY"])
import torch_wick

def model(x, weight):
    hidden = (x @ weight).tanh() * 3
    hidden = torch.nn.functional.gelu(hidden, approximate="tanh")
    return (hidden + x).sum(1)

def tiny_gradient(x, weight):
    return torch.ops.aten.gelu_backward(weight * 1e-9, x, approximate="tanh")

for function, rows in ((model, 2), (model, 100), (tiny_gradient, 8)):
    try:
        with torch_wick.verify(folder=os.environ["FOLDER"]):
            function(torch.randn(rows, 8).to("wick"), torch.randn(8, 8).to("wick")).cpu()
            raise SystemExit("the read went on after the difference")
    except torch_wick.VerificationError as error:
        try:
            runpy.run_path(error.script)
        except AssertionError as failure:
            print(json.dumps([error.operator, str(error), str(error.script), str(failure)]))
"""


def test_a_planted_lowering_is_named_and_reproduced(tmp_path, capsys):
    library = _find_library().read_bytes()
    right = struct.pack("d", 2 * (2**0.5 * 0.5641895835477563) * 0.044715)[1:]
    assert right in library, "GELU's lowering has changed; plant the fault in another constant"
    planted = tmp_path / "libwick.so"
    planted.write_bytes(library.replace(right, struct.pack("d", 0.08)[1:]))
    printed, _ = processes.run(
        PLANTED, PLANTED_LIBRARY=planted, FOLDER=tmp_path, WICK_CACHE_DIR=tmp_path / "cache"
    )
    small, large, tiny = map(json.loads, printed.splitlines())
    assert tiny[0] == "aten::gelu_backward"
    for operator, message, script, failure in (small, large):
        assert operator == "aten::gelu"
        assert message.startswith("wick: aten::gelu gives ")
        assert f"It was called at <string>:9\nThis script reproduces it: {script}" in message
        assert "Tensor-likes are not close" in failure
        source = Path(script).read_text()
        assert source.count("= aten.") == 1
        assert len(source.splitlines()) < 35
        runpy.run_path(script)
        assert capsys.readouterr().out == "wick agrees with PyTorch\n"
    assert not Path(small[2]).with_name("inputs.pt").exists()


@pytest.fixture
def cpu_kernel_with_other_strides():
    def hardswish(x):
        return (x * (x + 3).clamp(0, 6) / 6).t().contiguous().t()

    with torch.library._scoped_library("aten", "IMPL") as library:
        library.impl("hardswish", hardswish, "CPU")
        yield


@pytest.mark.filterwarnings("ignore:Warning only once")
@pytest.mark.usefixtures("cpu_kernel_with_other_strides")
def test_other_strides_are_a_difference(tmp_path):
    x = torch.randn(3, 4).to("wick")
    with pytest.raises(torch_wick.VerificationError) as caught, torch_wick.verify(folder=tmp_path):
        x = F.hardswish(x + 1) * 2
    assert (caught.value.where.file, caught.value.where.line) == here(-1)
    assert "aten::hardswish gives the strides [4, 1] where PyTorch gives [1, 3]" in str(
        caught.value
    )
    with pytest.raises(AssertionError, match=r"strides \(4, 1\), not \(1, 3\)"):
        runpy.run_path(caught.value.script)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_training_with_adam_passes_though_it_magnifies_rounding(dtype):
    # The gradient of a bias before a batch norm is only rounding, and Adam divides it by itself.
    model = nn.Sequential(nn.Linear(8, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 3))
    model.to("wick", dtype)
    optimizer = torch.optim.Adam(model.parameters())
    with torch_wick.verify() as report:
        for _ in range(2):
            optimizer.zero_grad()
            model(torch.randn(32, 8).to("wick", dtype)).square().mean().backward()
            optimizer.step()
    counts = torch_wick.metrics()
    assert report.executions == counts["executions"] >= 2
    assert counts["kernel_launches"] > 0
    assert counts["library_calls"] == {}
    assert str(report).endswith("executions against PyTorch's kernels: no difference.")


def test_a_tolerance_of_zero_holds_in_exact_numerics():
    x = torch.randn(50, 20).to("wick")
    with torch_wick.options(numerics="exact"), torch_wick.verify(tolerance=0) as report:
        y = (x.softmax(1) * x + 1).sum(0)
    assert report.operators == 4
    assert torch.equal(y.cpu(), (x.cpu().softmax(1) * x.cpu() + 1).sum(0))


def test_an_error_of_the_program_stays_its_own():
    index = torch.tensor([7]).to("wick")
    with pytest.raises(IndexError), torch_wick.verify():
        torch.ones(3).to("wick")[index].cpu()


def test_torch_compile_is_verified_too():
    compiled = torch.compile(lambda x: x.mul_(2).exp().sum(), backend="wick")
    with torch_wick.verify() as report:
        compiled(torch.ones(4))
    assert report.executions == 1


@pytest.mark.parametrize("tolerance", [-1, float("nan")])
def test_a_senseless_tolerance_is_refused(tolerance):
    with pytest.raises(ValueError, match="finite and not negative"), torch_wick.verify(tolerance):
        pass
