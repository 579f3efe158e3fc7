import pytest
import torch

import torch_wick
from clean import clean_device  # noqa: F401

pytest.register_assert_rewrite("oracle")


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
