"""C programs build against the installed runtime, and run with no Python or PyTorch."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import skimage.data
import torch
from PIL import Image
from torch import nn

import torch_wick
from export_classifier import SIDE, Classifier
from exporting import WICK_RUN, convolutional

EXAMPLE = Path(__file__).parents[2] / "examples/c"
PACKAGE = Path(torch_wick.cmake_prefix_path).parents[1]
SYSTEM = {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}


def output_of(*command, **settings):
    finished = subprocess.run(list(map(str, command)), capture_output=True, text=True, **settings)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    return finished.stdout


def libraries_of(binary):
    return [Path(path) for path in re.findall(r"(/\S+) \(0x", output_of("ldd", binary))]


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """A folder with a model, its labels and a photograph, and the lines that eager would print."""
    folder, model = tmp_path_factory.mktemp("job"), Classifier(convolutional()).eval()
    pixels = torch.from_numpy(skimage.data.chelsea()[:SIDE, : SIDE + 20])
    # Twice the size, so that the program's cropping and shrinking give these pixels back.
    Image.fromarray(pixels.numpy().repeat(2, 0).repeat(2, 1)).save(folder / "cat.png")
    torch_wick.export(model, (torch.zeros_like(pixels[:, 10:-10]),), folder / "model.wick")
    (folder / "labels.txt").write_text("".join(f"label {number}\n" for number in range(10)))
    best = zip(*model(pixels[:, 10:-10]), strict=True)
    return folder, "".join(f"{100 * share:5.1f}%  label {label}\n" for share, label in best)


def classify_in_isolation(program, libraries, job, root):
    """Under a root that has only the program, these libraries and the job."""
    folder, expected = job
    shutil.copytree(folder, root)
    shutil.copy(program, root / "classify")
    for library in libraries:
        (root / library.parent.relative_to("/")).mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library.relative_to("/"))
    as_root = [] if os.geteuid() == 0 else ["unshare", "--map-root-user"]
    chroot = shutil.which("chroot", path="/usr/sbin:/usr/bin")
    command = (*as_root, chroot, root, "/classify", "model.wick", "labels.txt", "cat.png")
    assert output_of(*command) == expected


def test_the_example_by_way_of_cmake(job, tmp_path):
    prefix = f"-DCMAKE_PREFIX_PATH={torch_wick.cmake_prefix_path}"
    output_of("cmake", "-S", EXAMPLE, "-B", tmp_path, "-GNinja", prefix)
    output_of("cmake", "--build", tmp_path)
    libraries = libraries_of(tmp_path / "classify")
    assert {each.name.split(".")[0] for each in libraries} <= SYSTEM | {"libwick_runtime"}
    classify_in_isolation(tmp_path / "classify", libraries, job, tmp_path / "root")


def test_the_example_by_way_of_pkg_config_and_the_static_library(job, tmp_path):
    description = PACKAGE / "share/pkgconfig/wick-runtime.pc"
    flags = output_of("pkg-config", "--static", "--cflags", "--libs", description).split()
    strict = ("-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror")
    output_of("cc", *strict, "-static", EXAMPLE / "classify.c", *flags, "-o", tmp_path / "classify")
    classify_in_isolation(tmp_path / "classify", [], job, tmp_path / "root")


@pytest.mark.parametrize("binary", [PACKAGE / "libwick_runtime.so", WICK_RUN], ids=lambda p: p.name)
def test_the_runtime_is_small_and_needs_only_the_systems_libraries(binary, tmp_path):
    output_of("strip", "-o", tmp_path / "stripped", binary)
    assert (tmp_path / "stripped").stat().st_size < 1_000_000
    assert {each.name.split(".")[0] for each in libraries_of(binary)} <= SYSTEM


@pytest.mark.parametrize("isa", [["sse2"], None], ids=["mapped", "packed at loading"])
def test_wick_run_holds_the_weights_once(exports, isa):
    model = nn.Sequential(*(nn.Linear(1024, 1024) for _ in range(16)))
    path = exports.write(model, torch.randn(32, 1024), isa=isa)
    peak, arena = map(float, re.findall(r"([\d.]+) MiB", output_of(WICK_RUN, path, "--bench")))
    assert 64 < peak < 64 + arena + 20
