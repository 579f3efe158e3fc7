"""PyTorch's profiler reports the device's time and memory."""

import pytest
import torch
from torch.profiler import ProfilerActivity

import torch_wick

pytestmark = pytest.mark.usefixtures("always")

PROFILERS = {
    "autograd": lambda: torch.autograd.profiler.profile(use_device="wick"),
    "both": lambda: torch.profiler.profile(
        activities=[ProfilerActivity.CPU, ProfilerActivity.PrivateUse1]
    ),
    "device": lambda: torch.profiler.profile(activities=[ProfilerActivity.PrivateUse1]),
}


@pytest.mark.parametrize("profiler", PROFILERS)
def test_device_time_goes_to_what_runs_and_not_to_what_is_recorded(profiler):
    x = torch.randn(512, 512).to("wick")
    with PROFILERS[profiler]() as profile:
        y = (x + 1).tanh()
        x.unique(dim=0)
    averages = profile.key_averages()
    times = {row.key: row.device_time_total for row in averages}
    assert times["add_tanh"] > 0
    assert times["aten::unique_dim"] > 0
    assert times["aten::tanh"] == 0
    assert "Self WICK" in averages.table(sort_by="self_device_time_total")
    assert torch_wick.metrics()["kernel_launches"] == 1
    torch.testing.assert_close(y.cpu(), (x.cpu() + 1).tanh())


@pytest.mark.parametrize("compile_mode", ["always", "never"])
def test_memory_is_reported_as_it_is_taken_and_freed(compile_mode):
    x = torch.ones(1 << 18).to("wick")
    with (
        torch_wick.options(compile=compile_mode),
        torch.profiler.profile(activities=[ProfilerActivity.CPU], profile_memory=True) as profile,
    ):
        with torch.profiler.record_function("taking"):
            y = x * 2
            torch_wick.sync()
        with torch.profiler.record_function("freeing"):
            del y
    memory = {row.key: row.device_memory_usage for row in profile.key_averages()}
    assert x.nbytes <= memory["taking"] < 2 * x.nbytes
    assert memory["freeing"] == -x.nbytes
