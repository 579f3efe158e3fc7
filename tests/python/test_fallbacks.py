"""Operators that are not generated run on PyTorch's kernels, without a copy, and are counted."""

import pytest
import torch

import torch_wick
from oracle import check, with_gradients

pytestmark = pytest.mark.usefixtures("always")

addresses = []


@torch.library.custom_op("wick_tests::triple", mutates_args=(), device_types="cpu")
def triple(x: torch.Tensor) -> torch.Tensor:
    addresses[:] = [x.data_ptr()]
    return x * 3


triple.register_autograd(lambda _, upstream: triple(upstream))


@torch.library.custom_op("wick_tests::bump", mutates_args=("tensors",), device_types="cpu")
def bump(tensors: list[torch.Tensor], fail: bool) -> None:
    for tensor in tensors:
        tensor.numpy()[...] += 1
    if fail:
        raise ValueError("after the write")


@torch.library.custom_op("wick_tests::anywhere", mutates_args=())
def anywhere(x: torch.Tensor) -> torch.Tensor:
    return x.sin() + 1


def test_a_custom_operator_runs_at_once_on_the_very_bytes_and_is_counted():
    x = torch.ones(100, device="wick") + 1
    y = triple(x[10:])
    assert addresses == [x.data_ptr() + 40]
    assert (y.device, y.tolist()) == (x.device, [6] * 90)
    assert torch_wick.metrics()["fallbacks"] == {"wick_tests::triple": 1}


def test_a_custom_operator_has_its_gradient():
    check(with_gradients(triple), torch.randn(5, requires_grad=True), generated=False)


def test_a_custom_operator_for_any_device_is_recorded():
    check(anywhere, torch.randn(5))


def test_a_custom_operators_writes_keep_their_place_even_if_it_raises():
    def program(x):
        before = x * 2
        bump([x[1:], x], False)
        with pytest.raises(ValueError, match="after the write"):
            bump([x], True)
        return before, x * 2

    check(program, torch.randn(5), generated=False)


def test_a_result_of_unknown_shape_is_a_fallback():
    x = torch.arange(5, device="wick") % 2
    assert x.unique(dim=0).tolist() == [0, 1]
    assert torch_wick.metrics()["fallbacks"] == {"aten::unique_dim": 1}


def test_a_fallback_runs_only_the_work_that_it_needs():
    settled = torch.ones(3).to("wick")
    pending = settled + 1
    settled.unique(dim=0)
    assert torch_wick.metrics()["executions"] == 0
    assert pending.tolist() == [2] * 3


def test_a_predictable_operator_is_a_step_of_the_program():
    def program(x):
        return (x + 1).lgamma().kthvalue(2).values * 2

    for _ in range(2):
        check(program, torch.rand(9), generated=False)
    counts = torch_wick.metrics()
    assert (counts["executions"], counts["fallbacks"]) == (1, {})
    assert counts["library_calls"] == {"aten::lgamma": 1, "aten::kthvalue": 1}


def test_batch_norm_in_eval_does_not_count_as_a_write_to_its_statistics():
    mean, variance = torch.zeros(3).to("wick"), torch.ones(3).to("wick")
    x, pending = torch.ones(2, 3).to("wick"), mean + 1
    with torch_wick.options(compile="never"):
        torch.nn.functional.batch_norm(x, mean, variance)
        assert torch_wick.metrics()["executions"] == 0
        torch.nn.functional.batch_norm(x, mean, variance, training=True, momentum=1)
    assert (pending.tolist(), mean.tolist()) == ([1] * 3, [1] * 3)


def test_complex_arithmetic_is_a_step_of_the_program():
    def program(x):
        z = torch.fft.fft(torch.view_as_complex(x + 1) * (1 + 2j))
        z[1:].mul_(z[0].clone().conj()).real.add_(1)
        return z.abs() * 2, z

    check(program, torch.randn(8, 2), generated=False)
    assert (torch_wick.metrics()["executions"], torch_wick.metrics()["fallbacks"]) == (1, {})


def test_complex_and_unsigned_types_run():
    def program(x):
        z = torch.complex(x + 1, x)
        return (z * z.conj()).real + 1, torch.fft.rfft(x * 2), x.abs().to(torch.uint16).long()

    check(program, torch.randn(8) * 9, generated=False)
