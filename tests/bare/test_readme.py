"""Follows the README on a Debian that has nothing but Python and PyTorch. It needs root."""

import os
import re
import shutil
import ssl
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
SUITE = os.environ.get("DEBIAN_SUITE", "stable")
CHECKOUT = "/src/wick"
CERTIFICATES = "/etc/ssl/host.pem"

RUN_A_MODEL = """
import torch, torch_wick

model, x = torch.nn.Sequential(torch.nn.Linear(8, 8), torch.nn.GELU()), torch.randn(4, 8)
want = model(x)
torch_wick.set_options(compile="always")
torch.testing.assert_close(model.to("wick")(x.to("wick")).cpu(), want)
assert torch_wick.metrics()["kernels_compiled"] > 0
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


class System:
    def __init__(self, root):
        self.root = root
        run("debootstrap", "--variant=minbase", "--include=python3-venv,sudo", SUITE, root)
        settings = 'APT::Get::Assume-Yes "true";\nAPT::Install-Recommends "false";\n'
        self.path("/etc/apt/apt.conf.d/unattended").write_text(settings)
        # It reaches the package index as this machine does.
        shutil.copy(ssl.get_default_verify_paths().cafile, self.path(CERTIFICATES))
        lent = ("PIP_INDEX_URL", "CMAKE_BUILD_PARALLEL_LEVEL")
        self.variables = {name: os.environ[name] for name in lent if name in os.environ} | {
            "PATH": f"{CHECKOUT}/.venv/bin:/usr/sbin:/usr/bin",
            "HOME": "/root",
            "PIP_CERT": CERTIFICATES,
        }
        for name in run("git", "ls-files", cwd=ROOT).splitlines():
            copy = self.path(CHECKOUT) / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy)
        self.run("apt-get update && python3 -m venv .venv")
        # uv links PyTorch's gigabytes from this machine's cache.
        (packages,) = self.path(CHECKOUT).glob(".venv/lib/python*/site-packages")
        python = packages.parent.name.removeprefix("python")
        torch = f"torch=={version('torch')}"
        run(UV, "pip", "install", "--target", packages, "--python-version", python, torch)

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def run(self, script, **options):
        """What it mounts and starts ends with it."""
        apart = ["--pid", "--fork", "--mount-proc", f"--root={self.root}", f"--wd={CHECKOUT}"]
        return run("unshare", *apart, "bash", "-ec", script, env=self.variables, **options)


@pytest.fixture
def system(tmp_path):
    yield System(tmp_path / "root")
    shutil.rmtree(tmp_path / "root")


def test_the_readme_builds_against_an_installed_pytorch(system):
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (commands,) = (block for block in blocks if "--no-build-isolation" in block)
    *preparation, build = commands.splitlines()
    assert system.run("command -v g++ cmake ninja make || true") == ""
    system.run("\n".join(preparation))

    system.run("apt-get remove zlib1g-dev")
    with pytest.raises(AssertionError, match="zlib1g-dev"):
        system.run(build)

    system.run(commands)
    system.run("cd / && python", input=RUN_A_MODEL)
