"""Operators that run on PyTorch's kernels do so as steps of a program, and do not cut it."""

import pytest
import torch
from torch import linalg
from torch.nn.utils.rnn import pack_padded_sequence

import torch_wick
from operands import cases, check_fails, values
from oracle import check

# `x` is symmetric and positive definite.
STEPS = {
    "kthvalue": lambda x: x.kthvalue(2, 0),
    "median": lambda x: (x.median(), x.median(0), x.nanmedian(), x.nanmedian(1)),
    "mode": lambda x: x.round().mode(),
    "cummax": lambda x: (x.cummax(0), x.cummin(1)),
    "logcumsumexp": lambda x: x.logcumsumexp(1),
    "bucketize": lambda x: torch.bucketize(x, x[0].sort()[0]),
    "searchsorted": lambda x: (
        torch.searchsorted(x[0].sort()[0], 1),
        torch.searchsorted(x.sort()[0], x),
    ),
    "histogram": lambda x: (x.histogram(4), x.histogram(x[0].sort()[0])),
    "frexp": torch.frexp,
    "angle": torch.angle,
    "lgamma": torch.lgamma,
    "cholesky": linalg.cholesky,
    "cholesky_solve": lambda x: x.cholesky_solve(linalg.cholesky(x)),
    "inverse": torch.inverse,
    "solve": lambda x: linalg.solve(x, x[0]),
    "determinants": lambda x: (x.det(), x.logdet(), x.slogdet()),
    "qr": linalg.qr,
    "svd": torch.svd,
    "eigh": linalg.eigh,
    "triangular_solve": lambda x: (
        x.triangular_solve(x),
        linalg.solve_triangular(x, x, upper=True),
    ),
    "householder": lambda x: (linalg.householder_product(*x.geqrf()), torch.ormqr(*x.geqrf(), x)),
    "matrix_exp": lambda x: (x / 8).matrix_exp(),
}
DRAWS = {
    "normal_mean": lambda x: torch.normal(x, 2.0),
    "normal_deviation": lambda x: torch.normal(0.3, x.abs()),
    "normal_both": lambda x: torch.normal(x[0], x.abs()),
    "normal_": lambda x: x.normal_(),
    "uniform_": lambda x: x.uniform_(),
    "exponential_": lambda x: x.exponential_(),
    "random_": lambda x: x.random_(3, 9),
    "bernoulli_": lambda x: x.bernoulli_(0.3),
}


def check_uncut(function, x, **settings):
    def between_generated_steps(x):
        result = function(x + x)
        assert torch_wick.metrics()["executions"] == 0
        return result

    check(between_generated_steps, x, generated=False, **settings)
    assert torch_wick.metrics()["fallbacks"] == {}


@cases(STEPS)
def test_steps(function):
    x = values(6, 6)
    for matrix in (x @ x.T + torch.eye(6), (x @ x.T + torch.eye(6)).double().T):
        check_uncut(function, matrix)
        assert torch_wick.metrics()["library_calls"]


@cases(DRAWS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_draws_have_the_bits_of_eager(function, dtype):
    check_uncut(function, values(19, 5, dtype=dtype).T, numerics="exact")


def test_packing_sequences():
    check_uncut(lambda x: pack_padded_sequence(x, [4, 2, 1]).data, values(4, 3, 5))


def test_shapes_that_depend_on_data():
    check(
        lambda x: ((x > 0).nonzero(), x.masked_select(x > 0), x[x > 0]),
        values(9, 5),
        generated=False,
    )


@pytest.mark.parametrize("function", [linalg.cholesky, linalg.inv, lambda x: torch.normal(x, x)])
def test_errors_that_depend_on_data(function):
    check_fails(function, -torch.ones(3, 3))


def test_histc_takes_the_integers_that_libraries_give_to_devices():
    experts = torch.randint(8, (100,), dtype=torch.int32)
    counts = experts.to("wick").histc(8, 0, 7).cpu()
    assert counts.dtype == torch.int32
    assert counts.tolist() == experts.bincount(minlength=8).tolist()
