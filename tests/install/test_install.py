"""Installs wick as a user would, outside the checkout. Each of three ways builds it in full."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
LAST_COMMIT = f"git+{ROOT.as_uri()}"

RUN_A_MODEL = """
import copy, torch, torch_wick
from torch import nn

assert torch_wick.__file__.startswith(sys.prefix)
model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.GELU(), nn.Flatten(), nn.Linear(288, 4))
x = torch.randn(2, 3, 8, 8)
torch_wick.set_options(compile="always")
torch.testing.assert_close(copy.deepcopy(model).to("wick")(x.to("wick")).cpu(), model(x))
assert torch_wick.metrics()["kernels_compiled"] > 0
torch.testing.assert_close(torch.compile(model, backend="wick")(x), model(x))
assert "libLLVM" not in open("/proc/self/maps").read()
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class Environment:
    """uv fills it, since it links PyTorch's gigabytes from a cache, and pip installs wick."""

    def __init__(self, folder, *packages):
        self.folder = folder
        self.python = folder / "bin/python"
        self.variables = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        run(UV, "venv", "--seed", "--python", sys.executable, folder)
        if packages:
            run(UV, "pip", "install", "--python", self.python, *packages)
        (self.packages,) = folder.glob("lib/python*/site-packages")

    def pip_install(self, *arguments):
        run(self.python, "-m", "pip", "install", *arguments, cwd=self.folder, env=self.variables)

    def run(self, code):
        """With no compiler in reach, and an empty kernel cache."""
        bare = {"PATH": self.python.parent, "WICK_CACHE_DIR": self.folder / "kernels"}
        return run(self.python, "-c", f"import sys\n{code}", cwd=self.folder, env=bare)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """Built from the source archive, in an isolated environment."""
    folder = tmp_path_factory.mktemp("dist")
    run(UV, "build", "--python", sys.executable, "--out-dir", folder, ROOT)
    (built,) = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def installed(wheel, tmp_path_factory):
    # Installing the wheel with uv brings in whatever it declares. pip then does it over.
    environment = Environment(tmp_path_factory.mktemp("wheel"), wheel)
    environment.pip_install("--force-reinstall", "--no-deps", wheel)
    return environment


def test_the_wheel_runs_a_model(installed):
    installed.run(RUN_A_MODEL)


def test_the_wheel_declares_its_release_of_pytorch(installed):
    declared, release = installed.run(
        "from importlib.metadata import *; print(*requires('torch-wick'), version('torch'))"
    ).split()
    assert declared == f"torch=={release.partition('+')[0]}"


def test_the_wheel_neither_needs_nor_shows_llvm(installed):
    library = installed.packages / "torch_wick/libwick.so"
    for binary in (library, installed.folder / "bin/wick-opt"):
        assert not any(name in run("readelf", "-d", binary) for name in ("LLVM", "z3", "xml"))
    symbols = run("nm", "--dynamic", "--demangle", library)
    assert "wick::register_device()" in symbols
    assert "llvm" not in symbols.lower()


def test_the_wheel_has_wick_opt(installed):
    graph = "%0: f32[2] = input 0\noutput 1 %0\n"
    assert run(installed.folder / "bin/wick-opt", "--passes=all", input=graph) == graph


def test_a_type_checker_sees_the_wheels_types(installed):
    code = "import torch_wick\nreveal_type(torch_wick.metrics())"
    command = ["-m", "mypy", "--python-executable", installed.python, "-c", code]
    assert "dict[" in run(sys.executable, *command, cwd=installed.folder, env=installed.variables)


def test_a_cpp_program_links_to_the_wheel(installed, tmp_path):
    prefix = installed.run("import torch_wick; print(torch_wick.cmake_prefix_path)").strip()
    source = shutil.copytree(ROOT / "examples/cpp", tmp_path / "source")
    run("cmake", "-S", source, "-B", tmp_path, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", tmp_path)
    assert "on wick" in run(tmp_path / "train", env={"WICK_CACHE_DIR": tmp_path / "kernels"})


def test_pip_builds_the_last_commit_against_an_installed_pytorch(tmp_path):
    environment = Environment(tmp_path, "torch", "scikit-build-core", "cmake", "ninja", "pyyaml")
    environment.pip_install("--no-build-isolation", LAST_COMMIT)
    environment.run(RUN_A_MODEL)


def test_pip_builds_the_last_commit_in_isolation_and_brings_pytorch(tmp_path):
    environment = Environment(tmp_path)
    environment.pip_install(LAST_COMMIT)
    environment.run(RUN_A_MODEL)
