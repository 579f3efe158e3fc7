import gc

import pytest
import torch

import torch_wick


@pytest.fixture(autouse=True)
def compiled_from_a_clean_start():
    gc.collect()
    torch.manual_seed(0)
    torch.accelerator.empty_cache()
    torch_wick.reset_metrics()
    with torch_wick.options(compile="always"):
        yield
