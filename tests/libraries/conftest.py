import pytest
import torch

import torch_wick


@pytest.fixture(autouse=True)
def _generated_code():
    with torch_wick.options(compile="always"):
        torch_wick.reset_metrics()
        yield


# PyTorch Geometric scripts a class as it is imported, and PyTorch 2.16 has no TorchScript.
if not hasattr(torch.jit, "script"):
    torch.jit.script = lambda scripted: scripted
