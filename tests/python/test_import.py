"""What importing wick does to a process."""

import runpy

import pytest
import torch

import processes
from wick_backend import _library


def test_cpu_results_stay_and_the_compiler_stack_is_not_imported():
    printed, _ = processes.run("""
        import sys, torch
        from torch import nn

        def compute():
            torch.manual_seed(0)
            model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.Dropout(), nn.GELU())
            return model(torch.randn(2, 3, 8, 8))

        before = compute()
        modules = set(sys.modules)
        import torch_wick
        print(*sorted({"torch._dynamo", "torch._inductor", "sympy"} & (set(sys.modules) - modules)))
        print(torch.equal(compute(), before))
    """)
    assert printed == "True"


def test_another_release_of_pytorch_is_refused_before_the_library_loads(monkeypatch):
    built_for = torch.__version__.partition("+")[0]
    monkeypatch.setattr(torch, "__version__", "2.1.0+cpu")
    monkeypatch.setattr(torch.ops, "load_library", pytest.fail)
    message = f"for PyTorch {built_for} but 2.1.0 is installed, so .*torch=={built_for}"
    with pytest.raises(ImportError, match=message):
        runpy.run_path(_library.__file__)
