"""These run with WICK_TARGET set, as `make test-xla` does, since a process has one target."""

import pytest
import torch

from clean import clean_device  # noqa: F401


@pytest.fixture(autouse=True)
def accelerator():
    assert torch.ops.wick.describe_target() != "cpu", "set WICK_TARGET, or run make test-xla"


@pytest.fixture
def stablehlo(tmp_path, monkeypatch):
    """A function that gives the text of all that has been compiled during the test."""
    monkeypatch.setenv("WICK_DUMP", str(tmp_path))
    return lambda: "".join(path.read_text() for path in sorted(tmp_path.glob("*/*-stablehlo.txt")))
