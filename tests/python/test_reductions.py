import math

import pytest
import torch

from operands import (
    LARGE,
    SMALL,
    cases,
    check_dtypes,
    check_fails,
    check_gradients,
    check_layouts,
    check_or_fails,
    special,
    values,
)
from oracle import check, with_gradients

norm = torch.linalg.vector_norm

REDUCTIONS = {
    "sum": lambda x: x.sum((0, 2)),
    "mean": lambda x: x.mean(-1, keepdim=True),
    "amax": lambda x: x.amax((1, 3)),
    "max": torch.max,
    "min": torch.min,
    "max_dim": lambda x: tuple(x.max(2)),
    "argmin": lambda x: x.argmin(-1),
    "aminmax": lambda x: tuple(x.detach().aminmax(dim=1)),
    "all_any": lambda x: (x.all(1), x.any()),
    "nansum": lambda x: x.nansum((1, -1), keepdim=True),
    "count_nonzero": lambda x: x.count_nonzero(-1),
    "trace": lambda x: x[1, 1].trace(),
    "var": lambda x: x.var(-1),
    "std": lambda x: x.std(correction=0),
    "var_mean": lambda x: torch.var_mean(x, (0, 2), correction=1.5, keepdim=True),
    "std_mean": lambda x: torch.std_mean(x, 1),
    "norm": lambda x: torch.ops.aten.norm(x, 2, [-1]),
    "vector_norm": lambda x: norm(x, dim=(1, 2)),
    "logsumexp": lambda x: x.logsumexp(-1),
    "cumsum": lambda x: x.cumsum(1),
    "cumprod": lambda x: x.cumprod(1),
}
# Eager's backward for these asks on the host whether the input has a zero.
PRODUCTS = {
    "prod": lambda x: x[0, 0, 0, :5].prod(),
    "prod_dim": lambda x: x.prod(1),
    "prod_dtype": lambda x: x[0, 0, 0, :5].prod(dtype=torch.int32),
}
INVALID = {
    "max_of_nothing": lambda x: x[:0].max(),
    "repeated_dim": lambda x: x.var((0, -2)),
    "dim_out_of_range": lambda x: x.nansum(2),
    "trace_of_vector": lambda x: x[0].trace(),
    "largest_of_nothing": lambda x: norm(x[:0], math.inf),
    "narrowing_norm": lambda x: norm(x, dtype=torch.float16),
}


@cases(REDUCTIONS)
def test_layouts_and_gradients(function):
    check_layouts(function)


@cases(REDUCTIONS | PRODUCTS)
def test_dtypes(function):
    check_dtypes(function, SMALL)


@cases({name: f for name, f in REDUCTIONS.items() if not name.endswith("_mean")})
def test_special_values(function):
    check(function, torch.where(torch.rand(SMALL) < 0.1, special(*SMALL), values(*SMALL)))


@pytest.mark.parametrize("order", [0, 1, 3, 0.5, -1, math.inf, -math.inf])
def test_norm_orders(order):
    check(lambda x: (norm(x, order, -1), x.norm(order, 1, dtype=torch.float64)), values(*LARGE))


@pytest.mark.parametrize("function", [torch.prod, torch.nansum, torch.count_nonzero, norm])
def test_scalars_and_empty_tensors(function):
    check_or_fails(function, torch.tensor(-2.0))
    check_or_fails(function, torch.empty(0, 3))


@pytest.mark.parametrize("numerics", ["fast", "exact"])
@pytest.mark.parametrize("shape", [(1,), (3, 4)])
def test_a_product_has_its_gradient_on_every_path(shape, numerics):
    both = with_gradients(lambda x: (x.prod(), x.prod(0), x.prod(0, dtype=torch.float64)))
    check(both, torch.randn(shape, requires_grad=True), numerics=numerics, generated=False)


def test_running_product_through_zeros():
    check_gradients(lambda x: x.cumprod(1), values(*SMALL).round())


def test_deviation_far_from_zero():
    check(torch.std, values(1000) + 1e4)
    check(torch.std, values(1000) * 1e25)


@pytest.mark.usefixtures("always")
def test_variance_of_one_number_warns():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert torch.ones(1, device="wick").var().isnan()


def test_gradient_clipping():
    def clipped(*gradients, foreach):
        parameters = [torch.zeros_like(gradient) for gradient in gradients]
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        return torch.nn.utils.clip_grad_norm_(parameters, 1.0, foreach=foreach)

    for foreach in (False, True):
        check(clipped, values(40, 9), values(9), foreach=foreach)


def test_helpers_of_other_operators():
    check(lambda x: (x > -9)._is_all_true(), values(*SMALL))
    rows = values(4, 19).index_fill(0, torch.tensor(1), -math.inf)
    check(lambda x: torch.ops.aten._safe_softmax(x, -1), rows)


@cases(INVALID)
def test_invalid(function):
    check_fails(function, values(3, 4))


def test_a_product_of_halves_that_overflows_on_the_way_has_eagers_gradient():
    x = torch.tensor([[300, 300, 2, -3], [2, 3, 0.5, 1]], dtype=torch.float16, requires_grad=True)
    check(with_gradients(lambda x: x.prod(1)), x, generated=False)
