"""A call that its graph cannot serve runs eagerly, and explain() says so."""

import copy
import gc
import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.autograd import forward_ad, functional
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import torch_wick
from compiling import compiled
from oracle import assert_generated, assert_same
from samples import cases, sample


@pytest.fixture(autouse=True)
def forget_graphs():
    torch.compiler.reset()


def eager_calls():
    fallbacks = torch_wick.metrics()["fallbacks"]
    return sum(count for name, count in fallbacks.items() if name.startswith("eager call"))


def network():
    return nn.Sequential(nn.Linear(5, 11), nn.Tanh(), nn.Linear(11, 3))


def dual(tensor):
    return forward_ad.make_dual(tensor, torch.ones_like(tensor))


@pytest.mark.parametrize("has_gradient", [False, True])
def test_a_tangent_comes_through_on_a_later_call(has_gradient):
    def function(x, y):
        return x.sin() * y

    ours, x, y = compiled(function), sample(12, grad=has_gradient), sample(12, grad=False)
    with forward_ad.dual_level():
        ours(x, y)
        assert_generated()
        with torch_wick.explain() as report:
            got = forward_ad.unpack_dual(ours(x, dual(y)))
        assert_same(got, forward_ad.unpack_dual(function(x, dual(y))))
    (call,) = report.fallbacks
    assert (call.operator, call.reason) == ("eager call", "a tensor has a forward-mode tangent")
    assert call.where.file == __file__
    assert "ran eagerly 1 time, as a tensor has a forward-mode tangent" in report.advice[0]


def test_a_tangent_that_the_graph_makes_comes_out():
    def function(x):
        return dual(x).exp()

    x = sample(6, grad=False)
    with forward_ad.dual_level():
        got, want = (forward_ad.unpack_dual(f(x)) for f in (compiled(function), function))
        assert_same(got, want)


def _batched_by_func(f, x):
    y = f(x.requires_grad_())
    return torch.vmap(lambda v: torch.autograd.grad(y, x, v, retain_graph=True))(torch.eye(3))


def _dual_gradient(f, x):
    y = f(x.requires_grad_())
    with forward_ad.dual_level():
        return tuple(forward_ad.unpack_dual(*torch.autograd.grad(y, x, dual(torch.ones(3)))))


@cases(
    {
        "vectorized": lambda f, x: functional.jacobian(f, x, vectorize=True),
        "forward": lambda f, x: functional.jacobian(f, x, vectorize=True, strategy="forward-mode"),
        "hessian": lambda f, x: functional.hessian(lambda x: f(x).sum(), x),
        "both": lambda f, x: functional.hessian(lambda x: f(x).square().sum(), x, vectorize=True),
        "hvp": lambda f, x: functional.hvp(lambda x: f(x).square().sum(), x, x),
        "jvp by two backward passes": lambda f, x: functional.jvp(f, x, x),
        "vmap of backward": _batched_by_func,
        "tangent of backward": _dual_gradient,
        "func.vmap": lambda f, x: torch.vmap(f)(torch.stack([x, -x])),
        "func.grad": lambda f, x: torch.func.grad(lambda x: f(x).sum())(x),
        "func.jvp": lambda f, x: torch.func.jvp(f, (x,), (x,)),
        "func.hessian": lambda f, x: torch.func.hessian(f)(x),
    }
)
@pytest.mark.filterwarnings("ignore")
def test_derivatives_of_a_compiled_network(case):
    model, x = network(), sample(5, grad=False)
    ours = compiled(model, fullgraph=False)
    ours(x)
    assert_generated()
    assert_same(case(ours, x.clone()), case(model, x.clone()))


class Critic(nn.Module):
    """It draws, writes its buffers and its input, and returns views."""

    def __init__(self):
        super().__init__()
        self.first = nn.utils.parametrizations.spectral_norm(nn.Linear(5, 8))
        self.norm = nn.BatchNorm1d(8)

    def forward(self, x, square):
        hidden = self.norm(self.first(x.mul_(2)))
        hidden = checkpoint(lambda h: F.dropout(h, 0.3).tanh(), hidden, use_reentrant=False)
        return hidden[:, :4], hidden[:, 4:], square.sin()


@pytest.mark.xfail(
    torch.__version__ < "2.14",
    reason="this AOTAutograd mixes up the model's gradients with any backend, even aot_eager",
    raises=RuntimeError,
)
def test_a_gradient_penalty_trains_as_in_eager():
    def train(model, forward):
        torch.manual_seed(0)
        x, seen = torch.randn(6, 5, requires_grad=True), []
        for has_penalty in (False, True):
            written = x.sin()
            outputs = (*forward(written, x * x), written)
            loss = sum(each.sin().sum() for each in outputs)
            if has_penalty:
                loss = loss + torch.autograd.grad(loss, x, create_graph=True)[0].square().mean()
            seen.append(torch.autograd.grad(loss, [x, model.norm.weight]))
        return seen, dict(model.state_dict()), torch.rand(2)

    model = Critic()
    twin = copy.deepcopy(model)
    assert_same(train(twin, compiled(twin, numerics="exact")), train(model, model))
    assert eager_calls() == 1
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_an_input_that_comes_from_another_counts_once():
    def second_derivative(f):
        x = torch.linspace(0, 1, 5, requires_grad=True)
        (first,) = torch.autograd.grad(f(x, x.exp()).sum(), x, create_graph=True)
        return first, torch.autograd.grad(first.sum(), x)

    def function(x, y):
        return (x * y).sin()

    assert_same(second_derivative(compiled(function)), second_derivative(function))


def test_a_rerun_has_the_autocast_of_its_forward_pass():
    def gradient(f):
        with torch.autocast("cpu"):
            y = f(x)
        return torch.autograd.grad(y.sum(), x, create_graph=True)

    model, x = network(), sample(4, 5)
    assert_same(gradient(compiled(model)), gradient(model), exact=True)


def test_a_rerun_refuses_an_input_that_has_changed():
    x, shift = sample(4), torch.ones(4)
    y = compiled(lambda x, shift: (x + shift).sin())(x, shift)
    shift.zero_()
    with pytest.raises(RuntimeError, match="an input of this one has been overwritten"):
        torch.autograd.grad(y.sum(), x, create_graph=True)


def test_the_inputs_kept_for_a_rerun_are_freed():
    ours, x = compiled(lambda x: x.tanh()), sample(9)
    for ending in ("backward", "cycle", "hooks"):
        hidden = x * 2
        memory = weakref.ref(hidden.untyped_storage())
        if ending == "backward":
            y = ours(hidden)
            y.sum().backward()
        elif ending == "cycle":
            hidden += ours(hidden)
        else:
            with torch.autograd.graph.save_on_cpu():
                y = ours(hidden)
        del hidden
        gc.collect()
        assert memory() is None, ending


def test_a_graph_can_be_retained_after_one_that_was_not():
    model, x = network(), sample(4, 5)
    ours = compiled(model)
    for retain_graph in (False, True):
        got = torch.autograd.grad(ours(x).sum(), x, retain_graph=retain_graph)
        assert_same(got, torch.autograd.grad(model(x).sum(), x))
    assert_generated()


def bump_and_read(target, other):
    target.add_(100)
    return other * 2


def _two_storages(whole):
    array = whole.numpy()
    return torch.from_numpy(array[:6]), torch.from_numpy(array[3:9])


PAIRS = {
    "apart": lambda whole: (whole[:6], torch.ones(6)),
    "adjacent": lambda whole: (whole[:6], whole[6:]),
    "ahead": lambda whole: (whole[:6], whole[3:9]),
    "behind": lambda whole: (whole[5:11], whole[:6]),
    "equal": lambda whole: (whole[:6], whole[:6]),
    "detached": lambda whole: (whole[:6], whole[3:9].detach()),
    "two storages": _two_storages,
}


@pytest.mark.parametrize("first", PAIRS)
def test_inputs_overlap_in_any_order_of_calls(first):
    ours = compiled(bump_and_read)
    for name in (first, *PAIRS, first):
        got, want = torch.arange(12.0), torch.arange(12.0)
        torch_wick.reset_metrics()
        assert_same((ours(*PAIRS[name](got)), got), (bump_and_read(*PAIRS[name](want)), want))
    assert eager_calls() == (first in ("detached", "two storages"))


def test_columns_of_one_matrix_do_not_overlap():
    ours = compiled(bump_and_read)
    ours(torch.zeros(4, 6)[:, :3], torch.zeros(4, 6)[:, 3:])
    for start, overlaps in [(3, False), (2, True)]:
        got, want = (torch.arange(24.0).view(4, 6) for _ in range(2))
        results = [
            (f(whole[:, :3], whole[:, start : start + 3]), whole)
            for f, whole in [(ours, got), (bump_and_read, want)]
        ]
        assert_same(*results)
        assert eager_calls() == overlaps


def test_no_shared_byte_is_missed():
    random, whole = np.random.default_rng(0), torch.zeros(400, dtype=torch.int16)

    def view():
        rank, base = random.integers(1, 4), whole.view(torch.uint8) if random.integers(2) else whole
        sizes, strides = random.integers(1, 4, rank), random.choice([0, 1, 2, 4, 6, 12, 24], rank)
        return base.as_strided(sizes.tolist(), strides.tolist(), int(random.integers(12)))

    answers = set()
    for _ in range(3000):
        written, read = view(), view()
        whole.zero_()
        written.fill_(-1 if written.dtype.is_signed else 255)
        answers.add((bool(read.any()), torch.ops.wick.writes_overlap([written, read], 1)))
    assert answers == {(False, False), (False, True), (True, True)}


@pytest.mark.parametrize("is_guarded", [False, True])
@torch.no_grad()
def test_an_argument_overlaps_a_buffer_or_a_parameter(is_guarded):
    class Running(nn.Module):
        def __init__(self):
            super().__init__()
            self.total = nn.Buffer(torch.arange(8.0))
            self.weight = nn.Parameter(torch.arange(8.0))
            if is_guarded:
                torch._dynamo.mark_static_address(self.total, guard=True)

        def forward(self, read, written):
            self.total.add_(1)
            written *= 3
            return read + self.weight[:4]

    def calls(model, forward):
        return [
            forward(torch.ones(4), torch.ones(4)),
            forward(model.total[2:6], torch.ones(4)),
            forward(torch.ones(4), model.weight.data[1:5]),
            dict(model.state_dict()),
        ]

    model, twin = Running(), Running()
    assert_same(calls(twin, compiled(twin)), calls(model, model))
    assert eager_calls() == 2


def test_overlapping_inputs_with_gradients():
    def gradient(f, name):
        x = torch.linspace(0, 1, 12, requires_grad=True)
        whole = x.exp().clone()
        pair = PAIRS[name](whole) if name != "apart" else (whole[:6], (x * 2)[:6])
        return torch.autograd.grad(f(*pair).square().sum() + whole.sin().sum(), x)

    ours = compiled(bump_and_read)
    for name in ("apart", "ahead", "behind"):
        assert_same(gradient(ours, name), gradient(bump_and_read, name))
    assert eager_calls() == 2


def test_an_overlap_that_aot_autograd_refuses():
    got, want = torch.arange(6.0), torch.arange(6.0)
    ours = compiled(bump_and_read)
    assert_same(ours(got, got.view(torch.int32)), bump_and_read(want, want.view(torch.int32)))
    assert eager_calls() == 1


@cases(
    {
        "returns views": (lambda a, b: (a.add_(1)[:1], b[1:]), lambda whole: whole),
        "base has an offset": (bump_and_read, lambda whole: whole[3:].detach()),
        "base has gaps": (bump_and_read, lambda whole: whole[::2].detach()),
    }
)
def test_an_overlap_that_aot_autograd_gets_wrong(case):
    def outcome(f):
        whole = torch.arange(24.0)
        return f(*PAIRS["ahead"](case[1](whole))), whole

    assert_same(outcome(compiled(case[0])), outcome(case[0]))


def test_subclasses_overlap():
    def outcome(f, start):
        whole = torch.arange(12.0)
        pair = [TwoTensor(torch.ones(12)[i : i + 6], whole[i : i + 6]) for i in (0, start)]
        return f(*pair).b, whole

    ours = compiled(bump_and_read)
    for start in (6, 3):
        assert_same(outcome(ours, start), outcome(bump_and_read, start))
