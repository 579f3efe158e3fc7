"""`explain()` says what ran and was compiled, why, and where."""

import re
import threading
import warnings
from collections import Counter

import pytest
import torch
from torch import nn

import torch_wick
from places import here, place_of

pytestmark = pytest.mark.usefixtures("always")


def ones(*shape):
    return torch.ones(shape).to("wick")


def flowed(report):
    return " ".join(str(report).split())


def test_an_item_in_a_layer_loop_is_found_at_its_line():
    layers = [nn.Linear(16, 16).to("wick") for _ in range(6)]
    x = ones(4, 16)
    with torch_wick.explain() as report:
        for layer in layers:
            x = layer(x).relu()
            x.abs().max().item()
        file, line = here(-1)
    assert [(e.cause, place_of(e)) for e in report.executions] == [("host read", (file, line))] * 6
    assert all(each.kernels > 0 and each.operators == 4 for each in report.executions)
    text = str(report)
    assert text.startswith("wick: 6 executions (")
    assert re.search(
        rf"\n +6 +4 +\d+ +[\d.,]+  host read\n +\S+:{line}  x.abs\(\).max\(\).item\(\)\n", text
    )
    assert (
        f"test_explain.py:{line} cut the work 6 times, into pieces of about 4" in report.advice[0]
    )
    assert "What would help most 1. The host read at" in flowed(report)


def step(x):
    weight = nn.Parameter(x.detach())
    weight.grad = x
    torch.optim.SGD([weight], lr=0.1).step()


def change_settings(x):
    torch.set_default_dtype(torch.float64)
    try:
        return x + 1
    finally:
        torch.set_default_dtype(torch.float32)


CAUSES = {
    "host read": lambda x: x.cpu(),
    "raw access": lambda x: x.data_ptr(),
    "sync": lambda x: torch.wick.synchronize(),
    "fallback of aten::unique_dim": lambda x: x.unique(dim=0),
    "shared storage": lambda x: x.view(torch.int32) + 1,
    "change of settings": change_settings,
    "optimizer step": step,
}


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_named(cause):
    with torch_wick.explain() as report:
        CAUSES[cause](ones(5) * 2)
    first = report.executions[0]
    assert (first.cause, first.where.file) == (cause, __file__)
    assert cause in str(report)


def test_a_bound_is_named():
    with torch_wick.explain() as report, torch_wick.options(compile="auto"):
        kept = ones(1) + 1
        # Only the trace keeps these alive. Their pages are never touched.
        for _ in range(3):
            large = torch.empty(200 << 20, dtype=torch.uint8, device="wick")
            large.data_ptr()
            kept = kept + large[0]
    assert "bound" in [each.cause for each in report.executions]


def test_a_steady_step_has_nothing_to_report():
    x = ones(3, 3)
    (x @ x).cpu()
    with torch_wick.explain() as report:
        (x @ x).cpu()
    assert re.match(
        r"wick: 1 execution \([\d.]+ m?s\), 0 compiles, 0 library calls, 0 fallbacks\.",
        str(report),
    )
    assert str(report).endswith("Nothing stands out.")


def test_small_new_work_is_marked_and_is_no_library_call():
    with torch_wick.explain() as report, torch_wick.options(compile="auto"):
        ones(2).cosh().sinh().atan().cosh().cpu()
    assert [each.is_interpreted for each in report.executions] == [True]
    assert report.library_calls == []
    assert "small and new, so on PyTorch's kernels" in str(report)
    assert "run two steps before the block" in flowed(report)


def holding(second):
    inner = ones(3).tan()
    result = inner.erf()
    holding.kept = inner if second else None
    return result


CHANGES = {
    "exponent": (
        lambda second: ones(4, 3).pow(2 + second),
        "`exponent` of aten::pow.Tensor_Scalar went from 2 to 3",
    ),
    "axis": (
        lambda second: ones(4, 3).cumsum(int(second)),
        "`dim` of aten::cumsum went from 0 to 1",
    ),
    "dtype": (
        lambda second: (
            torch.ones(2, dtype=torch.float64 if second else torch.float32).to("wick").exp()
        ),
        "`self` of aten::exp went from f32[2] to f64[2]",
    ),
    "shape": (
        lambda second: ones(5 if second else 1, 3).log(),
        "`self` of aten::log went from f32[1, 3] to f32[5, 3]",
    ),
    "operand": (
        lambda second: torch.atan2(x := ones(3), x if second else ones(3)),
        "`other` of aten::atan2 went from input 2 to input 1",
    ),
    "operator": (
        lambda second: (torch.sin if second else torch.cos)(ones(3).acos().asin()),
        "the operators changed at number 3, from aten::cos to aten::sin",
    ),
    "output": (
        holding,
        "the result of aten::tan is now still held when the work runs",
    ),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_compile_says_what_differs_from_the_nearest_program(change):
    function, sentence = CHANGES[change]
    with torch_wick.explain() as report:
        for second in (False, True):
            # The tail keeps other tests' programs out of it.
            function(second).sinh().log1p().neg().cpu()
    first, second = report.compiles
    assert second.why == f"since program {first.program}, {sentence}"
    assert second.where.function != "test_a_compile_says_what_differs_from_the_nearest_program"
    assert second.why in flowed(report)


def test_a_loop_of_varying_length_is_told_apart():
    with torch_wick.explain() as report:
        for length in (5, 6, 4):
            x = ones(2)
            for _ in range(length):
                x = x.asinh()
            x.cpu()
    assert [each.change for each in report.compiles[1:]] == [
        "now go on with aten::asinh, and there are 6 where there were 5",
        "now end before aten::asinh, and there are 4 where there were 5",
    ]


def test_a_program_that_keeps_recompiling_warns_once():
    x = ones(*[1] * 12)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for axis in range(12):
            y = x.cumprod(axis)
            file, line = here(-1)
            # The tail keeps other tests' programs out of the count.
            y.erfc().tan().erfc().cpu()
            assert len(caught) == (axis >= 8)
    (warning,) = caught
    assert (warning.filename, warning.lineno) == (file, line)
    assert str(warning.message).startswith(
        "wick: a program has been compiled again 8 times. This time `dim` of aten::cumprod went "
        "from 7 to 8."
    )


def test_recompiles_are_the_first_advice_and_new_shapes_are_only_plans():
    with torch_wick.explain() as report:
        for exponent in (4, 5, 6, 7):
            ones(40).cosh().pow(exponent).cosh().cpu()
        ones(80).cosh().pow(7).cosh().cpu()
    assert "were for changes in `exponent` of aten::pow.Tensor_Scalar" in " ".join(report.advice)
    assert (len(report.compiles), report.plans.count) == (4, 1)
    assert "New shapes of known programs took 1 plan" in flowed(report)


def test_library_calls_and_fallbacks_have_their_own_lines():
    x = ones(6)
    with torch_wick.explain() as report:
        for _ in range(3):
            y = x.i0()
            z = (y + torch.rand(6, device="wick")).unique(dim=0)
        file, line = here(-2)
    assert Counter((c.operator, c.reason, place_of(c)) for c in report.library_calls) == {
        ("aten::i0", "never generated", (file, line)): 3,
        ("aten::uniform_", "random numbers", (file, line + 1)): 3,
    }
    assert Counter(c.operator for c in report.fallbacks) == torch_wick.metrics()["fallbacks"]
    assert "and cut the work 3 times. Its result's shape depends on values" in flowed(report)
    assert "aten::unique_dim: never recorded" in str(report)
    assert len(z) == 6


def test_torch_compile_is_explained_too():
    compiled = torch.compile(lambda x: (x * 3).i0().tanh(), backend="wick")
    place = here(-1)
    with torch_wick.explain() as report:
        compiled(torch.ones(4))
    assert [(e.cause, place_of(e)) for e in report.executions] == [("torch.compile graph", place)]
    assert [place_of(each) for each in report.compiles + report.library_calls] == [place] * 2


def test_a_notebook_gets_a_table_in_which_source_stays_text():
    with torch_wick.explain() as report:
        (ones(1) * 2).item()  # <b>
    page = report._repr_html_()
    assert "<table>" in page
    assert "# &lt;b&gt;</code>" in page


def test_all_threads_are_seen():
    def work(read):
        for _ in range(300):
            read(ones(3) + 1)

    # One of these is called with Python's lock held, and one without.
    reads = (torch.Tensor.data_ptr, torch.Tensor.cpu)
    threads = [threading.Thread(target=work, args=(read,)) for read in reads]
    with torch_wick.explain() as report:
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert Counter(e.cause for e in report.executions) == {"raw access": 300, "host read": 300}


@pytest.mark.parametrize("name", ["explain", "profile", "trace_dispatch", "verify"])
def test_a_tool_refuses_to_nest_and_survives_an_exception(name):
    tool = getattr(torch_wick, name)
    with pytest.raises(RuntimeError, match=rf"{name}\(\) is in use already"), tool(), tool():
        pass
    with tool():
        assert (ones(2) + 1).tolist() == [2, 2]
