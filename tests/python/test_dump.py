"""What WICK_DUMP writes. tests/sweeps/test_page.py opens the page in a browser."""

import json
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import torch_wick

pytestmark = pytest.mark.usefixtures("always")

WICK_OPT = Path(__file__).parents[2] / "build/wick-opt"


@pytest.fixture
def dump(tmp_path, monkeypatch):
    """Runs a function whose program is new to this process, and gives that program's folder."""

    def run(function, *operands):
        operands = [operand.to("wick") for operand in operands]
        torch_wick.sync()
        before = set(tmp_path.iterdir())
        with monkeypatch.context() as patch:
            patch.setenv("WICK_DUMP", str(tmp_path))
            result = function(*operands)
            torch_wick.sync()
        torch.testing.assert_close(result.cpu(), function(*(x.cpu() for x in operands)))
        (folder,) = set(tmp_path.iterdir()) - before
        return folder

    return run


def stage(folder, name):
    return max(folder.glob(f"*-{name}.txt")).read_text()


def program_on_page(folder):
    page = (folder / "index.html").read_text()
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_the_trace_gives_each_call_with_its_geometry(dump):
    folder = dump(lambda x: F.gelu(x.T[1:] * 2.5, approximate="tanh").sinh_(), torch.randn(4, 3))
    assert stage(folder, "trace") == (
        "storage0: f32[12] read\n"
        "storage1: f32[8] new\n"
        "storage2: f32[8] new\n"
        "\n"
        "0: aten::mul.Tensor(storage0:f32[2,4] strides=[1,3] offset=1, $0=2.5)"
        " -> storage1!:f32[2,4] strides=[1,2]\n"
        '1: aten::gelu(storage1:f32[2,4] strides=[1,2], "tanh")'
        " -> storage2!:f32[2,4] strides=[1,2]\n"
        "2: aten::sinh_(storage2!:f32[2,4] strides=[1,2])\n"
    )


def test_each_graph_is_wick_opts_result_for_the_one_before(dump):
    folder = dump(
        lambda x, w: F.conv2d(x, w).cosh(), torch.rand(1, 2, 6, 6), torch.rand(3, 2, 1, 1)
    )
    names = [path.stem for path in sorted(folder.glob("*.txt"))]
    assert names[:2] == ["00-trace", "01-lowered"]
    assert [name[3:] for name in names[-3:]] == ["schedule", "steps", "memory"]

    def wick_opt(passes, name):
        command = [WICK_OPT, f"--passes={passes}", folder / f"{name}.txt"]
        return subprocess.run(command, check=True, capture_output=True, text=True).stdout

    for before, after in pairwise(names[1:-3]):
        assert wick_opt(after[3:], before) == wick_opt("remove_dead_code", after), after


def test_the_memory_plan_and_the_steps(dump):
    folder = dump(lambda x: x.asinh().lgamma().atan(), torch.randn(5, 8))
    memory = stage(folder, "memory")
    assert memory.startswith("arena: 192 bytes\n")
    assert re.search(r"storage0 +f32\[5,8\] +160 +input +0-0\n", memory)
    assert re.search(r"temporary\d+ +f32\[5,8\] +160 +arena +0 +0-1\n", memory)
    steps = re.findall(r"^\d.*", stage(folder, "steps"), re.MULTILINE)
    assert steps == ["0: loops asinh [5,8]", "1: library aten::lgamma", "2: loops atan [5,8]"]


def test_kernels_that_come_from_a_cache_are_listed_too(dump):
    x = torch.rand(100)
    first = dump(lambda x: x.erfc().sqrt().tan(), x)
    torch_wick.reset_metrics()
    second = dump(lambda x: (x.neg(), x.erfc().sqrt().tan())[1], x)
    assert torch_wick.metrics()["kernels_compiled"] == 0
    for suffix, sign in {"txt": "sqrt", "ll": "@llvm.sqrt", "s": "sqrt"}.items():
        name = f"kernels/0-erfc_sqrt_tan.{suffix}"
        assert sign in (second / name).read_text()
        assert (second / name).read_text() == (first / name).read_text()


def test_the_page_has_the_kernels_and_layouts_and_loads_nothing(dump):
    def block(x, first, second):
        return F.conv2d(F.conv2d(x, first).relu(), second).erf()

    folder = dump(
        block, torch.randn(2, 3, 9, 7), torch.randn(32, 3, 1, 1), torch.randn(8, 32, 3, 3)
    )
    program = program_on_page(folder)
    (fused,) = (step for step in program["steps"] if "aten::relu" in step["operators"])
    assert fused["operators"] == ["aten::convolution", "aten::relu"]
    (written,) = (use["buffer"] for use in fused["uses"] if use["writes"])
    assert program["buffers"][written]["layout"] == "f32[2,9,7,32]"
    assert (folder / "kernels" / f"{program['kernels'][fused['kernel']]}.s").exists()
    assert not re.search(r"https?:|src=|url\(|@import", (folder / "index.html").read_text())


def test_a_folder_that_cannot_be_made_is_reported_and_costs_no_result(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    x = torch.rand(7)
    result = x.to("wick").atanh().log10().acos()
    monkeypatch.setenv("WICK_DUMP", str(tmp_path / "file"))
    with pytest.raises(RuntimeError, match=r"cannot create .*: Not a directory; check WICK_DUMP"):
        torch_wick.sync()
    torch.testing.assert_close(result.cpu(), x.atanh().log10().acos(), equal_nan=True)
