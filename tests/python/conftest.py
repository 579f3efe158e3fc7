import contextlib

import pytest
import torch

import torch_wick

pytest.register_assert_rewrite("oracle")


@pytest.fixture(autouse=True)
def clean_device():
    """Each test starts seeded, with no pending work and with the counters at zero."""
    torch.manual_seed(0)
    torch_wick.reset_metrics()
    yield
    with contextlib.suppress(Exception):
        torch_wick.sync()


@pytest.fixture
def always():
    with torch_wick.options(compile="always"):
        yield


@pytest.fixture
def default_threads():
    """The last count that any thread has set is the default of new ones."""
    threads = torch.get_num_threads()
    yield
    torch.set_num_threads(threads)
