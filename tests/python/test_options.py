"""Options and metrics, and that whatever is in force at a call is what applies to it."""

import contextlib
import os
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F

import torch_wick
from oracle import assert_same


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


def library_calls_of_tanh():
    torch_wick.reset_metrics()
    with torch_wick.options(compile="always"):
        torch.ones(3).to("wick").tanh().cpu()
    return torch_wick.metrics()["library_calls"]


@pytest.mark.parametrize("setter", [torch_wick.options, torch_wick.set_options])
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"numeric": "fast"}, "no option 'numeric'.*'numerics'"),
        ({"numerics": "quick"}, "'fast', 'exact'"),
        ({"compile": True}, "'auto', 'always', 'never'"),
        ({"convolution": "winograd"}, "'auto', 'direct'"),
        ({"decompose": ["gleu"]}, "no 'gleu'"),
    ],
)
def test_a_wrong_option_names_the_valid_ones(setter, settings, message):
    with pytest.raises(ValueError, match=message):
        setter(**settings)


def test_blocks_nest_and_belong_to_their_thread():
    with torch_wick.options(numerics="exact"):
        assert library_calls_of_tanh() == {"aten::tanh": 1}
        assert on_another_thread(library_calls_of_tanh) == {}
        for settings in ({"numerics": "fast"}, {"decompose": ["tanh"]}):
            with torch_wick.options(**settings):
                assert library_calls_of_tanh() == {}
        assert library_calls_of_tanh() == {"aten::tanh": 1}
    assert library_calls_of_tanh() == {}


def test_set_options_reaches_every_thread():
    torch_wick.set_options(numerics="exact")
    try:
        assert on_another_thread(library_calls_of_tanh) == {"aten::tanh": 1}
    finally:
        torch_wick.set_options(numerics="fast")


def test_the_environment_sets_the_defaults():
    script = "import torch, torch_wick as w; torch.ones(2, device='wick').neg(); print(w.metrics())"
    environment = os.environ | {"WICK_COMPILE": "never"}
    assert b"'aten::neg': 1" in subprocess.check_output(
        [sys.executable, "-c", script], env=environment
    )


def test_sync_runs_the_work_of_every_thread(always):
    x = torch.ones(3).to("wick")
    held = x + 1, on_another_thread(lambda: x + 2)
    assert torch_wick.metrics()["executions"] == 0
    torch_wick.sync()
    assert torch_wick.metrics()["executions"] == 2
    assert [tensor.tolist() for tensor in held] == [[2] * 3, [3] * 3]
    assert torch_wick.metrics()["executions"] == 2


def test_threads_see_each_others_pending_writes_in_order():
    x = torch.ones(3, device="wick") * 2
    before = x + 1
    on_another_thread(lambda: x.mul_(5))
    assert ((x + 1).tolist(), before.tolist()) == ([11] * 3, [3] * 3)


def test_reset_zeroes_every_metric(always):
    (torch.ones(3, device="wick").lgamma() + 1).unique(dim=0)
    assert all(
        torch_wick.metrics()[key] for key in ("kernel_launches", "library_calls", "fallbacks")
    )
    torch_wick.reset_metrics()
    counts = torch_wick.metrics()
    assert {"executions", "compiles", "kernels_compiled", "compile_seconds"} <= counts.keys()
    assert not any(counts.values())


def test_never_runs_each_operator_at_once():
    with torch_wick.options(compile="never"):
        torch.ones(3).to("wick").neg()
    counts = torch_wick.metrics()
    assert (counts["library_calls"], counts["executions"]) == ({"aten::neg": 1}, 0)


def test_auto_compiles_a_small_graph_when_it_comes_again():
    x = torch.ones(3).to("wick")
    for compiles in (0, 1, 1):
        x.asinh().neg().trunc().cosh().cpu()
        assert torch_wick.metrics()["compiles"] == compiles
    assert set(torch_wick.metrics()["library_calls"].values()) == {1}


def test_auto_compiles_a_large_graph_at_first_sight():
    torch.ones(1 << 22).to("wick").neg().trunc().ceil().neg().cpu()
    assert torch_wick.metrics()["library_calls"] == {}


def random_chain(draw, x, length):
    for link in draw.choices([torch.sin, torch.tanh, torch.abs, torch.neg, torch.cos], k=length):
        x = link(x)
    return x


def test_auto_compiles_a_long_light_chain_only_once_it_has_come_often_enough():
    x = torch.randn(1024)
    want = random_chain(random.Random(0), x, 1500)
    for _ in range(3):
        assert_same(random_chain(random.Random(0), x.to("wick"), 1500), want)
    assert torch_wick.metrics()["compiles"] == 0


def test_auto_stops_compiling_new_graphs_that_never_come_again():
    draw, x = random.Random(1), torch.randn(1 << 18).to("wick")
    for _ in range(12):
        random_chain(draw, x, 12).cpu()
    assert torch_wick.metrics()["compiles"] <= 3
    for _ in range(3):
        random_chain(random.Random(2), x, 12).cpu()
    torch_wick.reset_metrics()
    random_chain(draw, x, 12).cpu()
    assert torch_wick.metrics()["compiles"] == 1


@pytest.mark.parametrize("flushes", [True, False])
def test_every_thread_flushes_denormals_as_the_caller_does(always, flushes):
    x = torch.full((1 << 20,), 1e-20).to("wick")
    # A thread starts with the mode of the one that makes it, so two of these start with the other.
    threads = torch.get_num_threads()
    with changed(torch.set_flush_denormal, not flushes, False):
        torch.set_num_threads(threads + 2)
        (x + 1).cpu()
    with changed(torch.set_flush_denormal, flushes, False):
        square = (x * x).cpu()
    torch.set_num_threads(threads)
    assert square.view(torch.int32).count_nonzero() == (0 if flushes else len(x))


def test_options_count_as_they_were_at_the_call(always):
    x = torch.randn(100).to("wick")
    with torch_wick.options(numerics="exact"):
        exact = x.tanh()
    fast = x.sin()
    with torch_wick.options(numerics="exact"):
        assert_same(exact, x.cpu().tanh(), exact=True)
    assert torch_wick.metrics()["library_calls"] == {"aten::tanh": 1}
    assert_same(fast, x.cpu().sin())


@contextlib.contextmanager
def changed(setter, value, usual):
    setter(value)
    try:
        yield
    finally:
        setter(usual)


def set_precision(precision):
    torch.backends.mkldnn.matmul.fp32_precision = precision


SETTINGS = {
    "default dtype": (torch.set_default_dtype, torch.float64, torch.float32),
    "onednn": (torch._C._set_mkldnn_enabled, False, True),
    "precision": (set_precision, "bf16", "none"),
    "threads": (torch.set_num_threads, 3, torch.get_num_threads()),
    "denormals": (torch.set_flush_denormal, True, False),
    "deterministic": (torch.use_deterministic_algorithms, True, False),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_pytorchs_settings_count_as_they_were_at_the_call(name):
    operands = torch.randn(2, 16, 64, 64), torch.randn(16, 16, 3, 3), torch.arange(9)

    def sensitive(x, weight, integers):
        tiny = weight[0, 0] * 1e-20 * 1e-20
        return F.conv2d(x, weight), x[0, 0] @ x[0, 1], x.sum(), integers.sqrt(), tiny

    def program(device):
        inputs = [operand.to(device) for operand in operands]
        before = sensitive(*inputs)
        with changed(*SETTINGS[name]):
            inside = sensitive(*inputs)
        return before, inside, sensitive(*inputs)

    with torch_wick.options(numerics="exact", compile="always"):
        assert_same(program("wick"), program("cpu"), exact=True)


def test_deterministic_mode_fills_empty_tensors():
    with changed(*SETTINGS["deterministic"]):
        assert torch.empty(3, device="wick").isnan().all()
