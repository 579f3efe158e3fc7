"""Long graphs cost the compiler time in proportion, and no stack."""

import time

import pytest
import torch

import torch_wick
from oracle import assert_generated


def pointwise(x, _):
    return (x + 1).neg()


def layer(x, weights):
    return (x @ weights.pop()).softmax(1) + x


def in_place(x, _):
    x[1:].add_(x[0])
    return x.neg_()


def seconds_to_run(step, steps):
    x = torch.ones(4, 8).to("wick").clone()
    # A loop over one weight would be cut at its period.
    weights = [torch.ones(8, 8).to("wick") for _ in range(steps)]
    torch_wick.reset_metrics()
    start = time.thread_time()
    for _ in range(steps):
        x = step(x, weights)
    torch_wick.sync()
    assert_generated()
    return time.thread_time() - start


def test_a_chain_of_a_hundred_thousand_operators(always):
    x = torch.arange(8).to("wick")
    for _ in range(50_000):
        x = (x + 1).neg()
    assert x.tolist() == list(range(8))
    assert_generated()


@pytest.mark.parametrize("step", [pointwise, layer, in_place])
def test_compile_time_is_about_linear(step, always):
    seconds_to_run(step, 299)
    short = min(seconds_to_run(step, steps) for steps in (300, 301))
    # A busy machine can slow one run down. Quadratic time would show in all three.
    assert any(seconds_to_run(step, steps) < 25 * short for steps in (3000, 3001, 3002))
