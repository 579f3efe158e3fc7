import pytest

import torch_wick


@pytest.fixture(autouse=True)
def compiled_at_once():
    """After another model's loop, a new one would otherwise compile in the background."""
    with torch_wick.options(compile="always"):
        yield
