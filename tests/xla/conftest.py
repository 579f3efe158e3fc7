"""These run with WICK_TARGET set, as `make test-xla` does, since a process has one target."""

import contextlib

import pytest
import torch

import torch_wick


@pytest.fixture(autouse=True)
def clean_accelerator():
    assert torch.ops.wick.describe_target() != "cpu", "set WICK_TARGET, or run make test-xla"
    torch.manual_seed(0)
    torch_wick.reset_metrics()
    yield
    with contextlib.suppress(Exception):
        torch_wick.sync()


@pytest.fixture
def stablehlo(tmp_path, monkeypatch):
    """A function that gives the text of all that has been compiled during the test."""
    monkeypatch.setenv("WICK_DUMP", str(tmp_path))
    return lambda: "".join(path.read_text() for path in sorted(tmp_path.glob("*/*-stablehlo.txt")))
