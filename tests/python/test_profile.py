"""Kernels have their operators' names in `profile()`, PyTorch's profiler and Linux perf."""

import json
import re

import pytest
import torch
from torch import nn

import processes
import torch_wick

pytestmark = pytest.mark.usefixtures("always")
NAME = "convolution_batch_norm_relu"


@pytest.fixture
def infer():
    block = [nn.Conv2d(16, 16, 1), nn.BatchNorm2d(16), nn.ReLU()]
    model = nn.Sequential(*block, *block, nn.Conv2d(16, 8, 1)).eval().to("wick")
    images = torch.randn(1, 16, 8, 8).to("wick")
    with torch_wick.options(compile="always"), torch.no_grad():
        model(images).cpu()
        yield lambda: model(images).cpu()


def test_the_table_has_a_row_for_each_kernel(infer):
    with torch_wick.profile() as profile:
        infer()
    (kernel,) = (each for each in profile.kernels if each.name == NAME)
    assert (kernel.calls, kernel.operations) == (2, 2 * 2 * 64 * 16 * 16)
    assert kernel.operators == ["aten::convolution", "aten::batch_norm", "aten::relu"]
    assert re.search(
        r"\n +ms +share +calls +floor +bound +GFLOP/s +GB/s +kernel\n", profile.table()
    )
    assert re.search(
        rf"\n +[\d.]+ +[\d.]+% +2 +[\d.]+ +\w+ +\d+ +[\d.]+  {NAME} \[", profile.table()
    )
    assert re.search(r"and \d more$", profile.table(rows=1))
    assert NAME in profile._repr_html_()


def test_floors_follow_from_the_peaks():
    x = torch.randn(256, 256).to("wick")
    with torch_wick.profile() as profile:
        (x @ x).cpu(), x.cumsum(1).cpu()
    operations, *bandwidths = torch.ops.wick.peaks()
    product, scan = sorted(profile.kernels, key=lambda each: -each.operations)[
        :: len(profile.kernels) - 1
    ]
    assert product.arithmetic_seconds == pytest.approx(2 * 256**3 / operations)
    assert scan.arithmetic_seconds == 0
    assert min(bandwidths) * 0.99 <= scan.bytes / scan.floor_seconds <= max(bandwidths) * 1.01
    excesses = [each.seconds - each.floor_seconds for each in profile.furthest_from_floor]
    assert excesses == sorted(excesses, reverse=True)


def test_pytorchs_kernels_are_listed_apart():
    with torch_wick.profile() as profile:
        (torch.ones(9).to("wick").i0() + 1).unique(dim=0)
    calls = {each.name: each.calls for each in profile.pytorch_kernels}
    assert calls == {"aten::i0": 1, "aten::unique_dim": 1}
    assert re.search(r"PyTorch's kernels: [\d.]+ m?s\n.*operator\n", str(profile))


def test_pytorchs_profiler_shows_kernels_in_tables_and_traces(infer, tmp_path):
    torch_wick.reset_metrics()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        infer()
    assert NAME in profiler.key_averages().table()
    profiler.export_chrome_trace(str(tmp_path / "trace.json"))
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    first, second = sorted((e for e in events if e.get("name") == NAME), key=lambda e: e["ts"])
    assert first["ts"] < first["ts"] + first["dur"] <= second["ts"]


def test_perf_gets_a_name_for_each_use_of_shared_and_cached_code():
    # The rank keeps out other tests' programs, whose kernels may suit other shapes.
    x = torch.ones(2, 3, 2, 3, 2, 3, 7).to("wick")
    x.mul(x).cpu(), x.square().cpu()
    printed, _ = processes.run(
        """
        import os, pathlib, torch, torch_wick
        x = torch.ones(2, 3, 2, 3, 2, 3, 7).to("wick")
        x.mul(x).cpu(), x.square().cpu()
        listing = pathlib.Path(f"/tmp/perf-{os.getpid()}.map")
        print(torch_wick.metrics()["kernels_compiled"], listing.read_text())
        listing.unlink()
        """,
        WICK_COMPILE="always",
        WICK_PERF=1,
    )
    compiled, first, first_size, first_name, second, second_size, second_name = printed.split()
    assert (compiled, first_name, second_name) == ("0", "mul", "pow")
    assert abs(int(first, 16) - int(second, 16)) >= int(first_size, 16) == int(second_size, 16) > 0
