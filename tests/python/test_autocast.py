"""Autocast on the device follows CPU's rules, and `GradScaler` works with it."""

import copy

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.checkpoint import checkpoint

import torch_wick
from oracle import assert_generated, assert_same, check, with_gradients

STAND_INS = {"int": 1, "float": 1.0, "number": 1, "bool": False, "str": "fro"}


class InterceptedError(Exception):
    pass


class Intercept(TorchDispatchMode):
    """Stops an operator where it leaves autocast, with its operands' dtypes."""

    def __init__(self, operator):
        super().__init__()
        self.operator = operator

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func is self.operator:
            raise InterceptedError([t.dtype for t in tree_leaves(args) if torch.is_tensor(t)])
        return func(*args, **(kwargs or {}))


def stand_in(kind, tensor):
    if isinstance(kind, torch.OptionalType):
        return tensor if str(kind.getElementType()) == "Tensor" else None
    if isinstance(kind, torch.ListType):
        return [stand_in(kind.getElementType(), tensor)]
    return tensor if str(kind) == "Tensor" else STAND_INS[str(kind)]


def dtypes_given_to(operator, device, dtypes):
    first, others = (torch.empty(1, dtype=dtype, device=device) for dtype in dtypes)
    args, kwargs = [], {}
    for parameter in operator._schema.arguments:
        if parameter.has_default_value():
            continue
        value = stand_in(parameter.type, others if args else first)
        kwargs.update({parameter.name: value}) if parameter.kwarg_only else args.append(value)
    with (
        torch.autocast(device, torch.bfloat16),
        Intercept(operator),
        pytest.raises(InterceptedError) as stop,
    ):
        operator(*args, **kwargs)
    return stop.value.args[0]


@pytest.mark.parametrize(
    "dtypes",
    [
        (torch.float32, torch.float32),
        (torch.bfloat16, torch.bfloat16),
        (torch.bfloat16, torch.float32),
        (torch.float64, torch.int64),
    ],
    ids=str,
)
@torch.inference_mode()  # Composite operators then arrive whole.
def test_every_rule_is_cpus(dtypes):
    names = torch._C._dispatch_get_registrations_for_dispatch_key("AutocastCPU")
    names = [name.removeprefix("aten::") for name in names if name.startswith("aten::")]
    assert len(names) > 100
    for name in names:
        base, _, overload = name.partition(".")
        operator = getattr(getattr(torch.ops.aten, base), overload or "default")
        ours, cpus = (dtypes_given_to(operator, device, dtypes) for device in ("wick", "cpu"))
        assert ours == cpus, name


def under_autocast(function, dtype=torch.bfloat16):
    def run(x, *others):
        with torch.autocast(x.device.type, dtype):
            return function(x, *others)

    return run


def block(x, kernel, weight):
    features = F.gelu(F.conv2d(x, kernel, padding=1)).flatten(2)
    mixed = F.scaled_dot_product_attention(*[F.linear(features, weight)[:, None]] * 3)[:, 0]
    return mixed, F.mse_loss(torch.cat([mixed, x.flatten(2)], 1), x.new_ones(2, 11, 16))


def block_operands():
    shapes = (2, 3, 4, 4), (8, 3, 3, 3), (16, 16)
    return [(torch.randn(shape) / 4).requires_grad_() for shape in shapes]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_exact_numerics_gives_the_bits_of_cpus_autocast(dtype):
    function = with_gradients(under_autocast(block, dtype))
    check(function, *block_operands(), numerics="exact", generated=False)


def test_a_block_under_autocast_is_generated(always):
    operands = block_operands()
    function = with_gradients(under_autocast(block))
    got = function(*(t.detach().to("wick").requires_grad_() for t in operands))
    torch_wick.sync()
    assert_generated()
    for ours, theirs in zip(tree_leaves(got), tree_leaves(function(*operands)), strict=True):
        assert ours.dtype == theirs.dtype
        assert_same(ours.bfloat16(), theirs.bfloat16())


def test_a_checkpointed_block_is_recomputed_under_autocast():
    function = under_autocast(lambda *operands: checkpoint(block, *operands, use_reentrant=False))
    check(with_gradients(function), *block_operands(), numerics="exact", generated=False)


def test_regions_nest_and_leave_other_devices_alone():
    x = torch.ones(2, 2, device="wick")
    with torch.autocast("wick", torch.bfloat16):
        assert ((x @ x).dtype, (x.cpu() @ x.cpu()).dtype) == (torch.bfloat16, torch.float32)
        with torch.autocast("wick", enabled=False):
            assert (x @ x).dtype == torch.float32
        with pytest.raises(RuntimeError, match="cannot join a tensor of Half"):
            torch.cat([x.half(), x.half()])
    with torch.autocast("cpu"):
        assert (x @ x).dtype == torch.float32


LAYERS = {
    "gru": lambda: nn.GRU(8, 8),
    "rnn": lambda: nn.RNN(8, 8),
    "cell": lambda: nn.GRUCell(8, 8),
}


@pytest.mark.parametrize("name", LAYERS)
@torch.no_grad()
def test_recurrent_layers_are_cast_within(name):
    layer = LAYERS[name]().eval()
    function = under_autocast(lambda x: copy.deepcopy(layer).to(x.device)(x))
    check(function, torch.randn(3, 8), numerics="exact", generated=False)


def test_another_librarys_operator_keeps_its_rule():
    def align(x, boxes):
        return torchvision.ops.roi_align(x.bfloat16(), boxes, 2)

    x, boxes = torch.randn(1, 2, 6, 6, requires_grad=True), torch.tensor([[0, 1.0, 1, 4, 5]])
    check(with_gradients(under_autocast(align)), x, boxes, numerics="exact", generated=False)


@pytest.mark.parametrize("fused", [False, True])
def test_the_scaler_skips_overflows_and_grows_as_on_cpu(fused, always):
    original = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
    batch = torch.randn(6, 4)

    def train(device):
        model, scales = copy.deepcopy(original).to(device), []
        optimizer = torch.optim.SGD(model.parameters(), 0.1, fused=fused)
        scaler = torch.amp.GradScaler(device, 2.0**30, backoff_factor=2.0**-10, growth_interval=2)
        for _ in range(6):
            optimizer.zero_grad()
            with torch.autocast(device, torch.float16):
                loss = F.mse_loss(model(batch.to(device)), torch.ones(6, 2, device=device))
            scaler.scale(loss).backward()
            scaler.step(optimizer)
            scaler.update()
            scales.append(scaler.get_scale())
        return scales, [p.half() for p in model.parameters()]

    got = train("wick")
    assert_generated()
    assert got[0] == [2**20, 2**10, 2**10, 2**11, 2**11, 2**12]
    assert_same(got, train("cpu"))
