"""Choosing a target, and what outlives a process: the disk cache and specimens."""

import re
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import torch

import processes
import torch_wick

PLUGIN = Path(sysconfig.get_path("purelib")) / "xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so"
STEP = """
    import torch, torch_wick
    torch.manual_seed(0)
    table = torch.nn.Embedding(9, 40).to("wick")
    optimizer = torch.optim.Adam(table.parameters())
    for _ in range(2):
        table(torch.tensor([1, 8]).to("wick")).square().sum().backward()
        optimizer.step()
    print(torch_wick.metrics()["kernels_compiled"], table.weight.sum().item())
"""


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    """Its folder, and what it printed."""
    folder = tmp_path_factory.mktemp("first")
    return folder, processes.run(STEP, WICK_CACHE_DIR=folder, WICK_SPECIMENS=folder / "specimens")[
        0
    ]


def wick_pjrt(*arguments):
    command = [Path(sys.executable).with_name("wick-pjrt"), "--seconds", "0", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_second_process_compiles_nothing(first_run):
    folder, printed = first_run
    compiled, total = printed.split()
    assert int(compiled) > 0
    assert processes.run(STEP, WICK_CACHE_DIR=folder)[0] == f"0 {total}"


def test_the_runner_checks_and_times_specimens(first_run):
    specimens = sorted(first_run[0].glob("specimens/*.mlir"))
    done = wick_pjrt(PLUGIN, *specimens)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count("runs in") == len(specimens) > 1


@pytest.mark.parametrize(
    ("damage", "complaint"),
    [
        (lambda text: text.replace("stablehlo.add", "stablehlo.subtract"), "is off by"),
        (lambda text: text[:200], "line 1: expected"),
        (lambda text: text[:-50], "the PJRT plug-in says"),
        (lambda text: re.sub("// result.*\n", "", text), "lists no results"),
        (
            lambda text: text.replace("module @", "// result bool 0 -1 \nmodule @"),
            "not the program's",
        ),
    ],
)
def test_the_runner_names_what_is_wrong(first_run, tmp_path, damage, complaint):
    largest = max(first_run[0].glob("specimens/*.mlir"), key=lambda path: path.stat().st_size)
    (tmp_path / "damaged.mlir").write_text(damage(largest.read_text()))
    done = wick_pjrt(PLUGIN, tmp_path / "damaged.mlir")
    assert done.returncode == 1
    assert complaint in done.stdout


def test_the_runner_links_neither_pytorch_nor_llvm():
    runner = Path(sys.executable).with_name("wick-pjrt")
    libraries = subprocess.run(["ldd", runner], capture_output=True, text=True, check=True).stdout
    assert not re.search("torch|c10|LLVM", libraries)


def test_the_target_is_fixed_once_a_tensor_exists():
    torch.ones(1).to("wick")
    with pytest.raises(RuntimeError, match="the target is fixed"):
        torch_wick.set_target("cpu")


def test_choosing_a_target_and_forking():
    printed, _ = processes.run(
        f"""
        import os, torch, torch_wick
        for name in ("tpu", "rocm", os.__file__, torch._C.__file__):
            try:
                torch_wick.set_target(name)
            except RuntimeError as error:
                print(error)
        torch_wick.set_target({str(PLUGIN)!r})
        x = torch.ones(3).to("wick") * 2
        print(x.sum().item(), torch_wick.metrics()["transferred_bytes"], flush=True)
        if os.fork() == 0:
            try:
                x.cpu()
            except RuntimeError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        """,
        WICK_TARGET="cpu",
    )
    unknown, missing, no_library, no_plugin, result, forked = printed.splitlines()
    assert "must be 'cpu', 'xla-cpu', 'cuda', 'xpu', 'rocm' or the path" in unknown
    assert "pip install 'torch-wick[rocm]'" in missing
    assert "cannot load the PJRT plug-in" in no_library
    assert "does not export GetPjrtApi" in no_plugin
    assert result == "6.0 16"
    assert "a forked process cannot use its parent's accelerator" in forked
