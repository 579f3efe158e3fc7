"""Layers and optimizer steps that are recorded whole give what their parts would."""

import pytest
import torch
import torch.nn.functional as F
from torch.autograd import forward_ad
from torch.optim import Adam, AdamW
from torch.utils.flop_counter import FlopCounterMode

import torch_wick
from oracle import assert_same, check
from samples import cases, check_raises, sample


def tensors(*shapes, dtype=torch.float32):
    return [sample(*shape, dtype=dtype, grad=False) for shape in shapes]


def generated_operators(function, *arguments):
    arguments = [tensor.to("wick") for tensor in arguments]
    with torch_wick.options(compile="always"), torch_wick.profile() as profile:
        _held = function(*arguments)
    return {name for kernel in profile.kernels for name in kernel.operators}


def norm(x, weight):
    return F.batch_norm(x, weight, weight.abs() + 1, weight, None, eps=0.1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_layers(mode, dtype):
    def layers(x, weight, bias, kernel):
        images = x, x.contiguous(memory_format=torch.channels_last), x[:, :, ::2]
        return (
            [F.linear(rows, weight, b) for rows in (x, x[0, 0], x[0].mT) for b in (bias, None)],
            [norm(image, bias) for image in images],
            [F.conv2d(image, kernel, bias, (2, 1), 4, groups=3) for image in images],
        )

    check(mode()(layers), *tensors((2, 6, 5, 5), (6, 5), (6,), (6, 2, 3, 3), dtype=dtype))


def test_copies():
    def copies(x):
        views = x, x.permute(2, 0, 1), x[:, 1:], x[:1], x[:0], x[:1].expand(2, 3, 4), x.int()
        return [(view.clone(), view.double(), view.bfloat16()) for view in views]

    check(copies, *tensors((2, 3, 4)))


def test_layers_are_recorded_whole():
    found = generated_operators(lambda x, w: norm(F.linear(x, x), w), *tensors((6, 6), (6,)))
    assert {"aten::linear", "aten::batch_norm"} <= found


@cases(
    {
        "depth": lambda x, w: F.linear(x[0, 0], x[0, 0, :, 1:]),
        "bias": lambda x, w: F.linear(x, x[0, 0], w[1:]),
        "dtype": lambda x, w: F.linear(x, x[0, 0].double()),
        "channels": lambda x, w: norm(x, w[1:]),
        "statistics": lambda x, w: F.batch_norm(x, None, None),
        "stride": lambda x, w: F.conv2d(x, x, w, stride=0),
        "groups": lambda x, w: F.conv2d(x, x, w, groups=2),
    }
)
def test_errors(case):
    check_raises(case, *tensors((4, 4, 4, 4), (4,)))


def test_a_tangent_goes_through_a_layer():
    def tangent(x, weight):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(F.linear(forward_ad.make_dual(x, x), weight))

    check(tangent, *tensors((3, 5), (6, 5)))


def test_a_dispatch_mode_sees_eagers_operators():
    def counts(device):
        x = torch.ones(4, 4, device=device)
        with FlopCounterMode(display=False) as counter:
            F.linear(x, x)
        return counter.get_flop_counts()

    assert counts("wick") == counts("cpu")


def train(parameters, kind, **settings):
    optimizer = kind(parameters, lr=0.1, **settings)
    versions = [parameter._version for parameter in parameters]
    for step in range(3):
        for parameter in parameters:
            parameter.grad = parameter.cos()
        parameters[0].grad = parameters[0].grad if step else None  # Its count then lags.
        optimizer.step()
    assert all(p._version > version for p, version in zip(parameters, versions, strict=True))
    assert all(parameter.grad._version == 0 for parameter in parameters)
    states = [optimizer.state[parameter] for parameter in parameters]
    return [(state["step"].item(), state["exp_avg"], state["exp_avg_sq"]) for state in states]


ADAMS = {
    "plain": {"kind": Adam},
    "penalty": {"kind": Adam, "weight_decay": 0.1, "betas": (0.0, 0.5)},
    "decoupled": {"kind": AdamW, "weight_decay": 0.1, "eps": 0.1},
}


def parameters():
    return [*tensors((5,), (), (0, 3)), *tensors((37, 9), dtype=torch.float64), sample(4, 6).T.data]


@cases(ADAMS)
def test_adam(case):
    check(train, parameters(), **case)


@cases(ADAMS)
def test_adam_on_pytorchs_kernels(case):
    theirs = parameters()[::-1]  # The first run of a new structure is not compiled.
    ours = [parameter.to("wick") for parameter in theirs]
    assert_same((train(ours, **case), ours), (train(theirs, **case), theirs))
    assert "wick::adam_" in torch_wick.metrics()["library_calls"]


@pytest.mark.parametrize(
    "settings", [{}, {"amsgrad": True}, {"maximize": True}, {"foreach": False}], ids=str
)
def test_only_the_default_adam_is_recorded_whole(settings):
    found = generated_operators(lambda *p: train(p, Adam, **settings), *tensors((5,), (3,)))
    assert ("wick::adam_" in found) == (not settings)
