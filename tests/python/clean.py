"""The fixture that the conftest of each target imports."""

import contextlib

import pytest
import torch

import torch_wick


@pytest.fixture(autouse=True)
def clean_device():
    """Each test starts seeded, with no pending work and with the counters at zero."""
    torch.manual_seed(0)
    torch_wick.reset_metrics()
    yield
    with contextlib.suppress(Exception):
        torch_wick.sync()
