"""A compiled function takes eager's random numbers, and leaves the generator where eager does."""

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import torch_wick
from compiling import compiled
from oracle import assert_same
from samples import cases

FILLS = {"normal_": (), "uniform_": (), "bernoulli_": (0.3,), "exponential_": (), "cauchy_": ()}


@pytest.fixture(autouse=True)
def forget_graphs(always):
    torch.compiler.reset()


def check(function, device="cpu", has_gradient=True, **settings):
    def outcome(f, device):
        torch.manual_seed(0)
        x = (torch.rand(6, 8) * 0.9 + 0.05).to(device).requires_grad_(has_gradient)
        y = f(x)
        if has_gradient:
            y.square().sum().backward()
        return y.contiguous(), x.grad, torch.rand(3)

    assert_same(outcome(compiled(function, **settings), device), outcome(function, "cpu"))
    counts = torch_wick.metrics()
    assert counts["kernel_launches"] > 0
    assert not any(name.startswith("eager call") for name in counts["fallbacks"])


class Noisy(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        torch.rand(2)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        torch.rand(3)
        shift = torch.randn(gradient.shape, device=gradient.device)
        return gradient * torch.rand_like(gradient) + shift


def draws(x):
    heads = [x.view(1, 2, 3, 8)] * 3
    results = [
        torch.randn(6, 8, device=x.device),
        x[torch.randperm(6, device=x.device)],
        torch.multinomial(x, 3),
        torch.poisson(x.detach() * 9),
        F.dropout(x.t(), 0.3),
        torch.native_dropout(x, 0.3, True)[0],
        F.rrelu(x - 0.5, training=True),
        F.scaled_dot_product_attention(*heads),
        F.scaled_dot_product_attention(*heads, dropout_p=0.3),
    ]
    return torch.cat([each.flatten() for each in results])


def used_and_unused(x):
    draws(x)
    return draws(x).sin()


@pytest.mark.parametrize("has_gradient", [False, True])
def test_unused_draws_are_made(has_gradient):
    check(used_and_unused, has_gradient=has_gradient)


def test_draws_stay_in_the_backward_pass():
    check(lambda x: Noisy.apply(F.dropout(Noisy.apply(x)).sin()))


@pytest.mark.parametrize("device", ["cpu", "wick"])
def test_a_checkpoint_repeats_its_draws(device):
    def block(x):
        torch.rand(3)
        inner = checkpoint(lambda y: F.dropout(y.t()).t().sin(), x, use_reentrant=False)
        return torch.native_dropout(inner, 0.3, True)[0] * F.dropout(x)

    check(lambda x: checkpoint(block, x, use_reentrant=False) * torch.rand_like(x), device)


@pytest.mark.parametrize("device", ["cpu", "wick"])
@torch._functorch.config.patch(activation_memory_budget=0.0)
def test_a_budget_draws_nothing_twice(device):
    def function(x):
        inner = checkpoint(lambda y: F.dropout(y).sin(), x, use_reentrant=False)
        return Noisy.apply(F.dropout(inner) * F.dropout(inner)) * torch.rand_like(x)

    check(function, device)


@cases(
    {
        "transposed": lambda t: t.t(),
        "with gaps": lambda t: t[:, ::2],
        "channels last": lambda t: t.view(1, 3, 4, 4).permute(0, 3, 1, 2),
    }
)
def test_fills_follow_the_strides(case):
    def function(x):
        filled = [x.clone() for _ in FILLS]
        for tensor, (name, parameters) in zip(filled, FILLS.items(), strict=True):
            getattr(case(tensor), name)(*parameters)
        return torch.stack(filled) * x + F.dropout(case(x)).square().sum()

    check(function, has_gradient=False)
    assert torch_wick.metrics()["executions"] == 1


@torch._dynamo.config.patch(trace_autograd_ops=True)
def test_a_checkpoint_and_its_backward_pass_in_one_graph():
    def function(x):
        y = checkpoint(lambda x: F.dropout(x) * x, x, use_reentrant=False)
        return y.detach(), torch.autograd.grad(y.sum(), x)[0]

    y, gradient = compiled(function)(torch.ones(256, requires_grad=True))
    assert torch.equal(gradient, 2 * y)
    assert 0 < y.count_nonzero() < 256


def test_a_generator_of_the_callers():
    generator = torch.Generator()

    def function(x):
        torch.rand(3, generator=generator)
        return x.t().clone().bernoulli_(0.4, generator=generator) * x.t().exp()

    def outcome(f):
        generator.manual_seed(1)
        x = torch.ones(6, 8, requires_grad=True)
        (first,) = torch.autograd.grad(f(x).sum(), x, create_graph=True)
        return first.contiguous(), torch.rand(2, generator=generator)

    assert_same(outcome(compiled(function, fullgraph=False)), outcome(function))


def test_a_repeated_region_draws_anew():
    @torch.compiler.nested_compile_region
    def region(x):
        return F.dropout(x.sin(), 0.3) * x

    check(lambda x: region(region(x)).exp())


def test_an_unused_branch_draws():
    def function(x):
        torch.cond(x.sum() > 0, lambda y: torch.rand_like(y), lambda y: y.cos(), (x,))
        return x + torch.rand(4)

    torch.manual_seed(0)
    got = compiled(function)(torch.ones(4))
    torch.manual_seed(0)
    assert_same(got, 1 + torch.rand(8)[4:])
