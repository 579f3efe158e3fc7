"""Errors are eager's, come no later than the next host read, and lose nothing."""

import contextlib
import copy
import itertools

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_same


@pytest.fixture(autouse=True, params=["fast always", "exact always", "fast auto"])
def every_way_of_running(request):
    numerics, compile_mode = request.param.split()
    with torch_wick.options(numerics=numerics, compile=compile_mode):
        yield


def on_device(*values):
    return torch.tensor(values).to("wick")


def failing():
    return on_device(1.0, 2.0).gather(0, on_device(0, 5))


# Each takes a table of 3 by 3, and indices of which the first is 0 and the last too large.
FAULTS = {
    "embedding": lambda x, i: F.embedding(i, x),
    "index": lambda x, i: x[i],
    "index_put": lambda x, i: x.index_put_((i,), x[0, 0] + 1),
    "index_select": lambda x, i: x.index_select(1, i),
    "index_add": lambda x, i: x.index_add(0, i, x),
    "gather": lambda x, i: x.gather(0, i[None]),
    "scatter": lambda x, i: x.scatter(0, i[None], 1.0),
    "take": lambda x, i: x.take(i * 3),
    "cross_entropy": lambda x, i: F.cross_entropy(x, i),
    "floor_divide": lambda x, i: i // i,
    "remainder": lambda x, i: 7 % i,
    "one_hot": lambda x, i: F.one_hot(i, 3),
    "assert_async": lambda x, i: torch._assert_async(i[0]),
}
READS = {
    "item": lambda x: x.item(),
    "cpu": lambda x: x.cpu(),
    "equal": lambda x: torch.equal(x, x),
    "pointer": lambda x: x.data_ptr(),
    "numpy": lambda x: x.numpy(),
    "sync": lambda x: torch_wick.sync(),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_an_unused_failure_raises_eagers_type_once(fault):
    operands = torch.ones(3, 3), torch.tensor([0, 1, 3])
    with pytest.raises((RuntimeError, IndexError)) as eager:
        FAULTS[fault](*operands)
    x, indices = (operand.to("wick") for operand in operands)
    with pytest.raises(eager.type) as ours:  # noqa: PT012
        FAULTS[fault](x, indices + 0)
        indices.cpu()
    assert ours.type is eager.type
    assert (indices + 1).tolist() == [1, 2, 4]


@pytest.mark.parametrize("read", READS)
def test_any_host_read_raises(read):
    unrelated = on_device(1.0)
    failing()
    with pytest.raises(RuntimeError, match="out of bounds"):
        READS[read](unrelated)


def test_the_message_names_the_operator_and_the_way_to_its_line():
    with pytest.raises(RuntimeError, match=r"index 5 .* aten::gather .*WICK_COMPILE=never"):
        failing().cpu()
    with torch_wick.options(compile="never"), pytest.raises(RuntimeError, match="index 5"):
        failing()


def test_what_a_failure_leaves_behind():
    old = on_device(1.0, 2.0)
    old.add_(1)
    earlier = old * 2
    bad = failing()
    dependent, independent = bad + 1, old * 3
    filled = torch.zeros(2, device="wick").add_(bad)
    old.add_(100)
    earlier.add_(100)
    after_dropped_write = old + 1
    with pytest.raises(RuntimeError, match="out of bounds"):
        torch_wick.sync()
    assert (old.tolist(), earlier.tolist(), independent.tolist()) == ([2, 3], [4, 6], [6, 9])
    for tensor in (bad, dependent, filled, after_dropped_write):
        for use in (torch.Tensor.cpu, torch.Tensor.neg, torch.Tensor.nonzero):
            with pytest.raises(RuntimeError, match="out of bounds"):
                use(tensor)


@pytest.mark.parametrize(
    "write",
    [
        lambda x: x.copy_(torch.zeros(2)),
        lambda x: x.normal_(),
        lambda x: x[:1].expand(2).fill_(7),
        lambda x: torch._foreach_add_([x], 1),
    ],
)
def test_no_kind_of_write_overtakes_a_pending_failure(write):
    x = on_device(1.0, 2.0)
    failing()
    with pytest.raises(RuntimeError, match="out of bounds"):  # noqa: PT012
        write(x)
        torch_wick.sync()
    assert x.tolist() == [1, 2]


def test_growing_a_failed_tensor_does_not_hide_its_error():
    bad = failing()
    for use in (torch_wick.sync, lambda: bad.resize_(9)):
        with pytest.raises(RuntimeError, match="out of bounds"):
            use()


def test_overwriting_a_failed_tensor_heals_it():
    first, second = failing(), failing()
    with pytest.raises(RuntimeError, match="out of bounds"):
        torch_wick.sync()
    for write in (lambda: first.copy_(second), first[:1].zero_, first.cpu):
        with pytest.raises(RuntimeError, match="out of bounds"):
            write()
    assert (first.zero_().tolist(), second.copy_(torch.ones(2)).tolist()) == ([0, 0], [1, 1])


OPTIMIZERS = {
    "momentum": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, weight_decay=0.1),
    "fused momentum": lambda p: torch.optim.SGD(p, 0.1, momentum=0.9, fused=True),
    "rmsprop": lambda p: torch.optim.RMSprop(p, eps=1e-2, foreach=False),
    "fused adamw": lambda p: torch.optim.AdamW(p, eps=1e-2, fused=True),
}
COUNTING_ON_CPU = {
    "adamw": lambda p: torch.optim.AdamW(p, eps=1e-2),
    "nadam": lambda p: torch.optim.NAdam(p, eps=1e-2),
    "adafactor": torch.optim.Adafactor,  # It reads values, and so fails within its step.
}


@pytest.mark.parametrize(
    ("name", "bad_step", "clearing"),
    [
        *itertools.product(OPTIMIZERS, [0, 2], ["before", "after", "in place"]),
        *itertools.product(COUNTING_ON_CPU, [2], ["before"]),
    ],
)
def test_training_goes_on_after_a_bad_label_as_it_does_on_cpu(name, bad_step, clearing):
    original = nn.Sequential(nn.Linear(4, 6, bias=False), nn.BatchNorm1d(6), nn.Linear(6, 3))
    batches = [(torch.randn(5, 4), torch.randint(3, (5,))) for _ in range(4)]
    batches[bad_step][1][2] = 3

    def train(device):
        model, failed = copy.deepcopy(original).to(device), []
        optimizer = (OPTIMIZERS | COUNTING_ON_CPU)[name](model.parameters())
        for step, (x, labels) in enumerate(batches):
            try:
                if clearing != "after":
                    optimizer.zero_grad(set_to_none=clearing == "before")
                F.cross_entropy(model(x.to(device)), labels.to(device)).backward()
                optimizer.step()
                if clearing == "after":
                    optimizer.zero_grad()
            except IndexError:
                failed.append(step)
        state = [list(s.values()) for s in optimizer.state.values()]
        return failed, model.state_dict(), state

    assert_same(train("wick"), train("cpu"))


def test_a_step_that_ctrl_c_cuts_short_stays_counted():
    def interrupt(*_):
        raise KeyboardInterrupt

    def train(device):
        weight = torch.ones(2, 3, device=device, requires_grad=True)
        optimizer = torch.optim.AdamW([weight], 0.1)
        for step in range(4):
            F.cross_entropy(weight, torch.tensor([0, 2], device=device)).backward()
            if step != 2:
                optimizer.step()
                continue
            with optimizer.register_step_post_hook(interrupt), pytest.raises(KeyboardInterrupt):
                optimizer.step()
        return weight, optimizer.state[weight]

    assert_same(train("wick"), train("cpu"))


def test_a_parameter_whose_first_gradient_comes_in_a_failed_step_still_trains():
    def train(device):
        early, late = (torch.ones(3, device=device, requires_grad=True) for _ in range(2))
        optimizer = torch.optim.AdamW([early, late], 0.1)
        for step, index in enumerate([0, 3, 1]):
            optimizer.zero_grad()
            with contextlib.suppress(IndexError):
                (early * late if step else early)[torch.tensor([index])].sum().backward()
                optimizer.step()
        return early, late, optimizer.state_dict()

    assert_same(train("wick"), train("cpu"))


@pytest.mark.parametrize(
    "call",
    [
        lambda x: x + x[:, :2],
        lambda x: x @ x,
        lambda x: x.sum(2),
        lambda x: x.view(5),
        lambda x: x.long().add_(x),
        lambda x: x.long().softmax(0),
        lambda x: x.bool() - x.bool(),
        lambda x: x - x.bool(),
        lambda x: torch.mul(empty := x.new_empty(0, 1), x[0], out=empty),
        lambda x: x.gcd(x),
        lambda x: x.byte().fill_(300),
        lambda x: x.long() ** -1,
        lambda x: x.topk(9),
        lambda x: torch.cat([x, x.t()]),
        lambda x: F.conv1d(x, x[None].double()),
        lambda x: F.softshrink(x, -1),
    ],
)
def test_a_wrong_shape_dtype_or_argument_raises_eagers_error_at_the_call(call):
    with pytest.raises((RuntimeError, IndexError)) as eager:
        call(torch.ones(2, 3))
    with pytest.raises(eager.type) as ours:
        call(torch.ones(2, 3, device="wick"))
    assert str(ours.value) == str(eager.value)


def test_a_warning_about_shapes_is_given_at_each_call():
    for _ in range(2):
        with pytest.warns(UserWarning, match="degrees of freedom"):
            torch.ones(1, device="wick").var()
