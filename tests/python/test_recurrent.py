"""Recurrent layers are loops in generated code, in both directions."""

import copy

import pytest
import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

import torch_wick
from oracle import assert_generated, assert_same, check, with_gradients

KINDS = {
    "tanh": nn.RNN,
    "relu": lambda *sizes, **settings: nn.RNN(*sizes, nonlinearity="relu", **settings),
    "gru": nn.GRU,
    "lstm": nn.LSTM,
    "projected": lambda *sizes, **settings: nn.LSTM(*sizes, proj_size=7, **settings),
}
every_kind = pytest.mark.parametrize("kind", KINDS)
pytestmark = pytest.mark.filterwarnings("ignore:LSTM with projections")


def check_layer(layer, run, *args, generated=True):
    def program(*args):
        twin = copy.deepcopy(layer).to(args[0].device)
        return with_gradients(lambda *_: run(twin, *args))(args, *twin.parameters())

    check(program, *args, generated=generated)


def first_states(kind, units, batch, width):
    hidden = torch.randn(units, batch, 7 if kind == "projected" else width, requires_grad=True)
    memory = torch.randn(units, batch, width, requires_grad=True)
    return (hidden, memory) if kind in ("lstm", "projected") else hidden


@every_kind
def test_layers_directions_and_given_states(kind):
    torch.manual_seed(0)
    layer = KINDS[kind](5, 19, 2, batch_first=True, bidirectional=True)
    x = torch.randn(11, 6, 5, requires_grad=True)
    check_layer(layer, nn.Module.__call__, x, first_states(kind, 4, 11, 19))


@every_kind
def test_packed_sequences(kind):
    def run(layer, x, states):
        packed, last = layer(pack_padded_sequence(x, [2, 9, 1, 9, 4], enforce_sorted=False), states)
        return pad_packed_sequence(packed)[0], last

    torch.manual_seed(0)
    layer = KINDS[kind](5, 19, 2, bidirectional=True)
    check_layer(layer, run, torch.randn(9, 5, 5, requires_grad=True), first_states(kind, 4, 5, 19))


@pytest.mark.parametrize(
    ("kind", "steps", "batch", "width", "dtype"),
    [
        ("gru", 40, 1, 96, torch.float32),
        ("lstm", 1, 2, 1, torch.float32),
        ("lstm", 3, 150, 32, torch.float32),
        ("lstm", 3, 9, 300, torch.float32),
        ("gru", 5, 3, 10, torch.float64),
    ],
)
def test_sizes_without_biases(kind, steps, batch, width, dtype):
    layer = KINDS[kind](4, width, bias=False, dtype=dtype)
    check_layer(layer, nn.Module.__call__, torch.randn(steps, batch, 4, dtype=dtype))
    with torch.no_grad():
        check(lambda x: copy.deepcopy(layer).to(x.device)(x), torch.randn(steps, 4, dtype=dtype))


def test_the_last_state_alone_has_a_gradient():
    check_layer(nn.LSTM(4, 8), lambda layer, x: layer(x)[1][1], torch.randn(5, 2, 4))


@pytest.mark.parametrize("kind", ["gru", "lstm"])
def test_dropout_draws_as_on_cpu(kind):
    layer = KINDS[kind](4, 8, 3, dropout=0.4, batch_first=True)
    check_layer(layer, nn.Module.__call__, torch.randn(3, 5, 4), generated=False)
    assert torch_wick.metrics()["fallbacks"] == {}


@pytest.mark.parametrize("kind", ["gru", "projected"])
def test_gradients_of_gradients(kind):
    def penalty(layer, x):
        (slope,) = torch.autograd.grad(layer(x)[0].square().sum(), x, create_graph=True)
        return slope.square()

    check_layer(
        KINDS[kind](3, 9, bidirectional=True), penalty, torch.randn(2, 2, 3, requires_grad=True)
    )


@every_kind
def test_a_trace_that_is_not_compiled_gives_the_same(kind):
    layer = KINDS[kind](3, 9, bidirectional=True)
    x = torch.randn(3, 2, 3, requires_grad=True)
    want = with_gradients(layer)(x)
    torch_wick.reset_metrics()
    with torch_wick.options(compile="auto"):
        assert_same(with_gradients(layer.to("wick"))(x.to("wick")), want)
    assert torch_wick.metrics()["library_calls"]["wick::recur"] == 4


def test_one_program_serves_every_length():
    layer = nn.LSTM(8, 24, 2, bidirectional=True)
    twin = copy.deepcopy(layer).to("wick")
    with torch_wick.options(compile="always"):
        for steps in (13, 17, 21, 5, 50, 33):
            if steps == 5:
                torch_wick.reset_metrics()
            x = torch.randn(steps, 3, 8, requires_grad=True)
            assert_same(with_gradients(twin)(x.to("wick")), with_gradients(layer)(x))
    assert_generated()
    assert torch_wick.metrics()["compiles"] == 0


def test_a_cell_in_a_python_loop_compiles_once():
    cell = nn.GRUCell(6, 20)
    twin = copy.deepcopy(cell).to("wick")
    x = torch.randn(40, 3, 6)
    moved, want, got = x.to("wick"), torch.zeros(3, 20), torch.zeros(3, 20).to("wick")
    with torch_wick.options(compile="always"), torch.no_grad():
        for step in range(len(x)):
            if step == 3:
                torch_wick.reset_metrics()
            want, got = cell(x[step], want), twin(moved[step], got)
            assert_same(got, want)
    assert_generated()
    assert torch_wick.metrics()["compiles"] == 0


def test_wrong_shapes_get_eagers_error():
    weights = [torch.ones(12, 3), torch.ones(12, 5)]
    for device in ("cpu", "wick"):
        x, state = torch.ones(2, 2, 3, device=device), torch.ones(1, 2, 4, device=device)
        with pytest.raises(RuntimeError, match="shapes cannot be multiplied"):
            torch.gru(
                x, state, [each.to(device) for each in weights], False, 1, 0.0, False, False, False
            )


@pytest.mark.parametrize("kind", ["gru", "projected"])
def test_a_file_serves_every_batch_and_length(kind, tmp_path):
    layer = KINDS[kind](5, 19, 2, batch_first=True, bidirectional=True).eval()
    sizes = {
        0: torch.export.Dim("batch", min=1, max=70),
        1: torch.export.Dim("length", min=1, max=500),
    }
    torch_wick.export(
        layer,
        (torch.randn(3, 6, 5),),
        tmp_path / "layer.wick",
        dynamic_shapes=(sizes,),
        isa=["sse2"],
    )
    loaded = torch_wick.load(tmp_path / "layer.wick")
    for shape in ((1, 1), (1, 77), (67, 2), (4, 31)):
        x = torch.randn(*shape, 5)
        torch.testing.assert_close(loaded(x), layer(x))
