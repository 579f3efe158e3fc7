"""`trace_dispatch()` shows the route of each call."""

import pytest
import torch
import torch.nn.functional as F

import torch_wick

pytestmark = pytest.mark.usefixtures("always")


def lines_of(function):
    with torch_wick.trace_dispatch() as log:
        function()
    return str(log).splitlines()


def routes_of(function):
    with torch_wick.trace_dispatch() as log:
        function()
    return [(call.depth, call.route, call.name.removeprefix("aten::")) for call in log.calls]


def test_a_transposed_convolution_shows_what_handled_each_direction():
    x = torch.randn(1, 2, 3, 3, 3).to("wick").requires_grad_()
    weight = torch.randn(2, 4, 2, 2, 2).to("wick")
    upstream = torch.randn(1, 4, 6, 6, 6).to("wick")
    routes = routes_of(
        lambda: torch.autograd.grad(F.conv_transpose3d(x, weight, stride=2), x, upstream)
    )
    assert routes == [
        (0, "decomposed", "conv_transpose3d.input"),
        (1, "generated", "convolution"),
        (0, "backward", "ConvolutionBackward0"),
        (1, "generated", "convolution_backward"),
    ]


def test_lines_show_geometry_and_the_arguments_that_were_given():
    x = torch.ones(4, 6).to("wick")
    assert lines_of(
        lambda: x.t()[1:3].add(2.5, alpha=3).sum((0, 1), dtype=torch.float64).item()
    ) == [
        "view         aten::t(f32[4,6]) -> f32[6,4]{1,6}",
        "view         aten::slice.Tensor(f32[6,4]{1,6}, start=1, end=3) -> f32[2,4]{1,6}+1",
        "generated    aten::add.Tensor(f32[2,4]{1,6}+1, 2.5, alpha=3) -> f32[2,4]{1,2}",
        "generated    aten::sum.dim_IntList(f32[2,4]{1,2}, dim=[0,1], dtype=f64) -> f64[]",
        "decomposed   aten::item(f64[]) -> 68",
        "host read      aten::_local_scalar_dense(f64[]) -> 68",
        "execution        2 operators in 1 kernel  # host read",
    ]


def test_the_routes_to_pytorchs_kernels_say_why():
    x = torch.ones(3).to("wick")
    assert lines_of(lambda: (x.i0() * x).unique(dim=0)) == [
        "library call aten::i0(f32[3]) -> f32[3]  # never generated",
        "generated    aten::mul.Tensor(f32[3], f32[3]) -> f32[3]",
        "fallback     aten::unique_dim(f32[3], dim=0) -> f32[1], i64[3], i64[1]  # never recorded",
        "execution      2 operators in 1 kernel  # fallback of aten::unique_dim",
    ]
    with torch_wick.options(numerics="exact"):
        assert lines_of(x.tanh) == ["library call aten::tanh(f32[3]) -> f32[3]  # exact numerics"]


def test_long_lists_are_cut_short():
    tensors = [torch.ones(2).to("wick") for _ in range(6)]
    assert lines_of(lambda: torch._foreach_mul_(tensors, 2))[0] == (
        "generated    aten::_foreach_mul_.Scalar([f32[2], f32[2], f32[2], f32[2], 2 more], "
        "scalar=2)  # as aten::mul_.Tensor"
    )


def test_calls_on_the_cpu_are_left_out():
    assert lines_of(lambda: torch.ones(3).exp()) == ["No call reached the device."]


def test_a_call_that_raises_is_logged():
    x = torch.ones(2, 3).to("wick")
    with (
        torch_wick.trace_dispatch() as log,
        pytest.raises(RuntimeError, match="cannot be multiplied"),
    ):
        x.mm(x)
    assert str(log) == "raised       aten::mm(f32[2,3], f32[2,3])"


def test_torch_compile_shows_its_capture_and_then_only_executions():
    compiled = torch.compile(lambda x: x.cos() * x, backend="wick")
    x = torch.ones(5)
    execution = (0, "execution", "2 operators in 1 kernel")
    assert routes_of(lambda: compiled(x)) == [
        (0, "generated", "cos"),
        (0, "generated", "mul.Tensor"),
        execution,
    ]
    assert routes_of(lambda: compiled(x)) == [execution]
