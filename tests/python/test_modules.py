"""Modules, autograd's features and function transforms work as on CPU."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import torch_wick
from oracle import assert_same, check, with_gradients

both_numerics = pytest.mark.parametrize("numerics", ["fast", "exact"])


def check_module(module, run, *args, numerics):
    """Compares what `run(module, *args)` gives, and the gradients of the parameters."""

    def program(*args):
        twin = copy.deepcopy(module).to(args[0].device)
        if not module.training:
            with torch.no_grad():
                return run(twin, *args)
        return with_gradients(lambda *_: run(twin, *args))(args, *twin.parameters())

    check(program, *args, numerics=numerics, generated=False)


def test_moving_keeps_parameters_their_ties_and_their_gradients():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    weight = model[1].weight = model[0].weight
    model(torch.ones(3)).sum().backward()
    gradient = weight.grad.clone()
    for device in ("wick", "cpu"):
        model.to(device)
        assert model[0].weight is model[1].weight is weight
        assert weight.device.type == weight.grad.device.type == device
        assert torch.equal(weight.grad.cpu(), gradient)


@both_numerics
def test_double_backward(numerics):
    def penalty(model, x):
        (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        return slope.square()

    model = nn.Sequential(nn.Conv2d(2, 3, 3), nn.Tanh(), nn.Flatten(), nn.LayerNorm(12), nn.GELU())
    check_module(model, penalty, torch.randn(2, 2, 4, 4, requires_grad=True), numerics=numerics)


def test_custom_functions_and_hooks():
    class Cube(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x**3

        @staticmethod
        def backward(ctx, upstream):
            return 3 * ctx.saved_tensors[0] ** 2 * upstream

    def program(x):
        seen, layer = [], nn.Tanh()
        layer.register_forward_hook(lambda _, __, y: y + 1)
        layer.register_full_backward_hook(lambda _, inner, __: seen.append(inner[0]))
        x.register_hook(lambda gradient: gradient * 2)
        x.register_post_accumulate_grad_hook(lambda leaf: seen.append(leaf.grad.cpu()))
        layer(Cube.apply(x)).sum().backward()
        return seen

    check(program, torch.randn(9, requires_grad=True))


@both_numerics
def test_inference_mode(numerics):
    def infer(model, x):
        outside = x * 2
        with torch.inference_mode():
            inside = F.dropout(model(outside)[0], 0.5).add_(1)
            late = inside * 2
            inside.cpu()
            later = inside * 3
        return late, later, later.is_inference(), outside.is_inference()

    check_module(nn.GRU(4, 3).eval(), infer, torch.randn(5, 2, 4), numerics=numerics)


@both_numerics
def test_function_transforms(numerics):
    def transforms(weight, batch):
        def loss(weight, x):
            return (weight @ x).tanh().sum()

        per_sample = torch.func.vmap(torch.func.grad(loss), (None, 0))(weight, batch)
        tangent = torch.func.jvp(lambda w: loss(w, batch[0]), (weight,), (weight * 2,))
        return per_sample, tangent, torch.func.hessian(loss, 1)(weight, batch[0])

    check(transforms, torch.randn(3, 4), torch.randn(5, 4), numerics=numerics, generated=False)


@both_numerics
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("kind", [nn.RNN, nn.GRU, nn.LSTM])
def test_recurrent_layers(kind, packed, numerics):
    def run(layer, x):
        if not packed:
            return layer(x)
        sequences, state = layer(pack_padded_sequence(x, [2, 5, 3], True, enforce_sorted=False))
        return pad_packed_sequence(sequences)[0], state

    layer = kind(4, 6, 2, batch_first=True, dropout=0.2, bidirectional=True)
    check_module(layer, run, torch.randn(3, 5, 4, requires_grad=True), numerics=numerics)
    assert bool(torch_wick.metrics()["fallbacks"]) == (numerics == "exact")


@both_numerics
@pytest.mark.parametrize("kind", [nn.RNNCell, nn.GRUCell, nn.LSTMCell])
def test_recurrent_cells(kind, numerics):
    def run(cell, x):
        return cell(x[2], cell(x[1], cell(x[0])))

    check_module(kind(4, 19), run, torch.randn(3, 2, 4, requires_grad=True), numerics=numerics)
    assert torch_wick.metrics()["fallbacks"] == {}


@both_numerics
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested tensors")
@pytest.mark.parametrize("training", [False, True])
def test_transformer_with_padding(training, numerics):
    def run(model, source, target, padding):
        return model(source, target, src_key_padding_mask=padding, memory_key_padding_mask=padding)

    model = nn.Transformer(16, 2, 1, 1, 32, batch_first=True).train(training)
    padding = torch.arange(6) >= torch.tensor([[6], [3]])
    inputs = torch.randn(2, 6, 16), torch.randn(2, 4, 16), padding
    check_module(model, run, *inputs, numerics=numerics)


@both_numerics
def test_channels_last_group_norm(numerics):
    x = torch.randn(2, 8, 5, 5).contiguous(memory_format=torch.channels_last).requires_grad_()
    check_module(nn.GroupNorm(2, 8), lambda norm, x: norm(x), x, numerics=numerics)


@pytest.mark.parametrize("mode", ["always", "never"])
@pytest.mark.parametrize(
    "call",
    [
        lambda device, host: device + host,
        lambda device, host: host @ device,
        lambda device, host: torch.cat([device, host]),
        lambda device, host: host[0, 0].add_(device[0, 0]),
        lambda device, host: torch.neg(device, out=host),
        lambda device, host: device.masked_select(host > 0),
        lambda device, host: torch._foreach_add([device], [host]),
        lambda device, host: nn.LSTM(3, 3)(device),
    ],
)
def test_mixing_devices_raises_the_usual_error(call, mode):
    with torch_wick.options(compile=mode), pytest.raises(RuntimeError, match="on the same device"):
        call(torch.ones(3, 3, device="wick"), torch.ones(3, 3))


def test_host_scalars_indices_and_masks_mix_freely():
    def program(device):
        x = torch.arange(6.0).to(device)
        return x * torch.tensor(2.0), x[torch.tensor([4, 1])], x[torch.arange(6) > 3]

    assert_same(program("wick"), program("cpu"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "call",
    [
        lambda x: torch.quantize_per_tensor(x, 0.1, 0, torch.qint8),
        lambda x: torch.quantize_per_tensor(x.cpu(), 0.1, 0, torch.qint8).to("wick"),
    ],
)
def test_quantized_tensors_are_refused(call):
    with pytest.raises(NotImplementedError, match="which the device cannot hold"):
        call(torch.eye(2).to("wick"))
