import pytest
import torch
from torch.optim import SGD, Adagrad, Adam, Adamax, AdamW, NAdam, Optimizer, RAdam

import torch_wick
from oracle import check
from samples import cases, check_raises, sample

SHAPES = ((37, 43), (5,), ())


def tensors(dtype=torch.float32, shapes=SHAPES):
    return [sample(*shape, dtype=dtype, grad=False) for shape in shapes]


def train(parameters, grads, kind, steps=2, scaling=None, **settings):
    optimizer = kind(parameters, **{"lr": 0.1, **settings})
    if scaling:
        optimizer.grad_scale, optimizer.found_inf = scaling
    for _ in range(steps):
        for parameter, grad in zip(parameters, grads, strict=True):
            parameter.grad = grad + parameter
        optimizer.step()
    return [(p.grad, dict(sorted(optimizer.state[p].items()))) for p in parameters]


OPTIMIZERS = {
    "sgd": {"kind": SGD},
    "sgd_momentum": {"kind": SGD, "momentum": 0.9, "dampening": 0.2, "weight_decay": 0.1},
    "sgd_nesterov": {"kind": SGD, "momentum": 0.9, "nesterov": True, "maximize": True},
    "adam": {"kind": Adam, "weight_decay": 0.1},
    "adamw": {"kind": AdamW, "amsgrad": True, "maximize": True},
    "adagrad": {"kind": Adagrad, "lr_decay": 0.1, "weight_decay": 0.1},
}


@cases(OPTIMIZERS)
@pytest.mark.parametrize("path", ["fused", "foreach"])
def test_steps(case, path):
    check(train, tensors(), tensors(), **case, **{path: True})


@pytest.mark.parametrize("kind", [SGD, Adam, AdamW, Adagrad])
def test_tensor_learning_rate(kind):
    check(train, tensors(), tensors(), kind, 1, lr=torch.tensor(0.05), fused=True)


BETAS = torch.tensor(0.8), torch.tensor(0.95)


@pytest.mark.usefixtures("always")
@cases(
    {
        **{kind.__name__: (kind, {"betas": BETAS}) for kind in (Adam, AdamW, Adamax, NAdam, RAdam)},
        "one beta": (Adam, {"betas": (torch.tensor([0.8]), torch.tensor([0.9]))}),
        "decay": (NAdam, {"momentum_decay": torch.tensor(0.01)}),
    }
)
def test_settings_that_are_tensors(case):
    kind, settings = case
    parameters, grads = tensors(), tensors()
    on_device = [[each.to("wick") for each in group] for group in (parameters, grads)]
    train(parameters, grads, kind, **settings)
    train(*on_device, kind, **settings)
    torch.testing.assert_close(on_device[0], parameters, check_device=False)


class Odd(Optimizer):
    """Descent with momentum. It does not hash, and keeps its state in any form."""

    __hash__ = None

    def __init__(self, parameters, keep, find):
        super().__init__(parameters, {})
        self.state, self.find = keep(parameters), find

    def step(self):
        for place, parameter in enumerate(self.param_groups[0]["params"]):
            parameter.sub_(self.find(self.state, place, parameter).add_(parameter), alpha=0.1)


def zeros_by(key, wrap=lambda zeros: zeros):
    return lambda parameters: {key(i, p): wrap(p * 0) for i, p in enumerate(parameters)}


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("device", ["cpu", "wick"])
@cases(
    {
        "list": (lambda parameters: [p * 0 for p in parameters], lambda state, i, _: state[i]),
        "none": (lambda _: None, lambda _, __, p: p * 0),
        "tensors": (zeros_by(lambda _, p: p), lambda state, _, p: state[p]),
        "by place": (zeros_by(lambda i, _: i), lambda state, i, _: state[i]),
        "tuples": (zeros_by(lambda _, p: p, lambda z: (z, 0)), lambda state, _, p: state[p][0]),
        "objects": (zeros_by(lambda _, p: p, slice), lambda state, _, p: state[p].stop),
    }
)
def test_an_optimizer_that_does_not_hash_with_state_of_any_form(case, device):
    parameter = torch.ones(3, device=device)
    optimizer = Odd([parameter], *case)
    for _ in range(2):
        optimizer.step()
    assert torch_wick.metrics()["executions"] == (2 if device == "wick" else 0)
    want = 0.81 if optimizer.state is None else 0.71
    torch.testing.assert_close(parameter.cpu(), torch.full((3,), want))


@pytest.mark.parametrize("dtype", [torch.float64, torch.bfloat16], ids=str)
def test_dtypes_and_several_threads(dtype):
    shapes = [(301, 517)]
    check(train, tensors(dtype, shapes), tensors(dtype, shapes), AdamW, 1, fused=True)


@pytest.mark.parametrize("found_inf", [0.0, 1.0])
def test_scaled_gradients(found_inf):
    scaling = torch.tensor(8.0), torch.tensor(found_inf)
    check(train, tensors(), tensors(), Adam, 1, scaling, fused=True)


@pytest.mark.usefixtures("always")
@pytest.mark.parametrize("path", ["fused", "foreach"])
def test_a_schedule_compiles_nothing(path):
    parameter = torch.randn(50).to("wick")
    parameter.grad = torch.randn(50).to("wick")
    optimizer = AdamW([parameter], **{path: True})
    for step in range(6):
        if step == 3:
            torch_wick.reset_metrics()
        optimizer.param_groups[0].update(lr=0.1 / (step + 1), betas=(0.9 - step / 100, 0.99))
        optimizer.step()
        torch_wick.sync()
    assert torch_wick.metrics()["compiles"] == 0


@pytest.mark.parametrize("bad", [1.0, torch.inf, torch.nan])
def test_check_and_unscale(bad):
    grads = tensors()
    grads[0][20, 42] = bad
    unscale = torch._amp_foreach_non_finite_check_and_unscale_
    check(unscale, grads, torch.zeros(1), torch.tensor(0.25))


@pytest.mark.parametrize(
    ("scale", "streak", "found_inf"), [(8.0, 0, 0.0), (8.0, 2, 0.0), (8.0, 1, 1.0), (3e38, 2, 0.0)]
)
def test_update_scale(scale, streak, found_inf):
    state = torch.tensor(scale), torch.tensor(streak, dtype=torch.int32), torch.tensor([found_inf])
    check(torch._amp_update_scale_, *state, 2.0, 0.5, 3)


@cases(
    {
        "scalar": lambda a, b: torch._foreach_mul(a, 3),
        "scalars": lambda a, b: torch._foreach_addcmul(a, b, b, [1, 2.5, -3]),
        "list": lambda a, b: torch._foreach_sub(a, b, alpha=2),
        "tensor": lambda a, b: torch._foreach_div(a, b[2]),
        "power": lambda a, b: torch._foreach_pow(a, 2),
        "clamp": lambda a, b: torch._foreach_clamp_min(a, 0.5),
        "maximum": lambda a, b: torch._foreach_maximum(a, b),
        "promotion": lambda a, b: torch._foreach_add([x.int() for x in a], [1, 2.5, True]),
        "zero": lambda a, b: torch._foreach_zero_(a),
    }
)
def test_foreach_forms(case):
    check(case, tensors(), tensors())


def test_foreach_counts_versions():
    def versions(a):
        before = a[0]._version
        torch._foreach_add_(a, 1)
        return a[0]._version - before

    check(versions, tensors())


def test_foreach_takes_host_items():
    host = torch.ones(3)
    results = torch._foreach_neg([host.to("wick"), host])
    assert [x.device.type for x in results] == ["wick", "cpu"]
    assert [x.tolist() for x in results] == [[-1] * 3] * 2


@cases(
    {
        "lengths": lambda a: torch._foreach_add(a, a[1:]),
        "shapes": lambda a: torch._foreach_add(a[:1], a[1:2]),
        "not_a_scalar": lambda a: torch._foreach_mul(a[1:2], a[1]),
        "cast": lambda a: torch._foreach_div_([a[0].int()], 2),
    }
)
def test_errors(case):
    check_raises(case, tensors())


@pytest.mark.parametrize("fused", [False, True])
def test_grad_scaler(fused):
    def steps(parameter):
        scaler = torch.amp.GradScaler(parameter.device.type, growth_interval=2)
        optimizer = SGD([parameter], lr=0.1, fused=fused)
        for factor in (1, torch.inf, 1, 1):
            optimizer.zero_grad()
            scaler.scale((parameter * parameter * factor).sum()).backward()
            scaler.step(optimizer)
            scaler.update()
        return scaler.get_scale()

    check(steps, sample(37))
