"""Loops whose steps start while they are recorded. Run it with WICK_OVERLAP=always."""

import copy
import json
import os
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import torch_wick
from oracle import assert_generated, assert_same

STEPS = 12
DEVICES = ("wick", "cpu")


def networks():
    blocks = [each for _ in range(4) for each in (nn.Linear(96, 96), nn.LayerNorm(96), nn.GELU())]
    model = nn.Sequential(*blocks)
    return copy.deepcopy(model).to("wick"), model


@torch.no_grad()
def compare(step, steps=STEPS):
    """`step` takes a network, a batch and the step's number."""
    ours, theirs = networks()
    for number in range(steps):
        x = torch.randn(64, 96)
        assert_same(step(ours, x.to("wick"), number).cpu(), step(theirs, x, number))


def new_inputs_and_scalars():
    compare(lambda model, x, number: model(x * (2 + number)) + (number + 0.5))


def the_same_bits_as_without():
    model, x = networks()[0], torch.randn(64, 96).to("wick")
    with torch.no_grad():
        answers = [model(x).cpu() for _ in range(STEPS)]
    assert_same(answers, answers[:1] * STEPS, exact=True)


def a_step_that_ends_otherwise_leaves_no_write():
    def step(model, x, number):
        y = model(x)
        return model[1].bias.add_(y.mean(0)) if number % 5 < 4 else y + model[1].bias

    compare(step, 30)


def a_step_that_stops_short_or_is_dropped():
    def step(model, x, number):
        if number == 6:
            model(x)
            torch_wick.sync()
        return model[:9](x) if number == 13 else model(x)

    compare(step, 24)


def other_sizes_and_other_weights():
    def step(model, x, number):
        if number == 7:
            model[6].weight.mul_(-1)
            torch_wick.sync()
        if number == 9:
            model[3].weight.data = model[3].weight * 2
            torch_wick.sync()
        return model(x[:40].clone() if number == 11 else x.clone())

    compare(step, 20)


def batches_from_a_table_on_the_device():
    table = torch.randn(64 * (STEPS + 1), 96)
    tables = {device: table.to(device) for device in DEVICES}

    def step(model, x, number):
        rows = tables[x.device.type][64 * number : 64 * (number + 2)]
        # The window's start is known only at the end.
        return model(rows[64:]) + (rows[:64] if number >= 8 else 0)

    compare(step)


def training_with_a_bad_label():
    models = networks()
    optimizers = [torch.optim.SGD(model.parameters(), 0.1, momentum=0.5) for model in models]

    def step(side, x, labels):
        optimizers[side].zero_grad()
        device = DEVICES[side]
        F.cross_entropy(models[side](x.to(device)), labels.to(device)).backward()
        optimizers[side].step()

    for number in range(STEPS):
        x, labels = torch.randn(64, 96), torch.randint(96, (64,))
        for side in (0, 1):
            if number == 8:
                with pytest.raises(IndexError):
                    step(side, x, labels + 96)
            step(side, x, labels)
    assert_same(*([each.detach() for each in model.parameters()] for model in models))


def another_thread_ends_the_step():
    with ThreadPoolExecutor(1) as pool:
        compare(lambda model, x, _: pool.submit(model(x).cpu).result())


def a_fork_in_the_middle_of_a_step():
    def step(model, x, number):
        half = model[:9](x)
        if number == 7 and x.is_wick:
            if (child := os.fork()) == 0:
                os._exit(not all(model[9:](half).isfinite().all() for _ in range(6)))
            assert os.waitpid(child, 0)[1] == 0
        return model[9:](half)

    compare(step)


LOOPS = [
    new_inputs_and_scalars,
    the_same_bits_as_without,
    a_step_that_ends_otherwise_leaves_no_write,
    a_step_that_stops_short_or_is_dropped,
    other_sizes_and_other_weights,
    batches_from_a_table_on_the_device,
    training_with_a_bad_label,
    another_thread_ends_the_step,
    a_fork_in_the_middle_of_a_step,
]


def report(loop):
    torch.manual_seed(0)
    torch_wick.reset_metrics()
    try:
        # A new thread knows no earlier steps.
        with ThreadPoolExecutor(1) as pool:
            pool.submit(loop).result()
        assert torch_wick.metrics()["head_starts"] >= 2
        if loop is not training_with_a_bad_label:
            assert_generated()
    except Exception:  # noqa: BLE001  The test shows it.
        return traceback.format_exc()
    return None


if __name__ == "__main__":
    torch_wick.set_options(compile="always")
    print(json.dumps({loop.__name__: report(loop) for loop in LOOPS}))
    # The process ends with a step under way.
    model = networks()[0]
    with torch.no_grad():
        for _ in range(STEPS):
            model(torch.ones(64, 96).to("wick")).cpu()
        pending = model(torch.ones(64, 96).to("wick"))
