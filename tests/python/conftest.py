import pytest
import torch

import torch_wick
from clean import clean_device  # noqa: F401

pytest.register_assert_rewrite("exporting", "oracle")


@pytest.fixture
def exports(tmp_path):
    from exporting import Exports

    return Exports(tmp_path)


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
