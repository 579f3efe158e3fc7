"""Long graphs cost the compiler no stack. bench/long_graphs.py has what they cost in time."""

import pytest
import torch

from long_graphs import in_place, layers
from oracle import assert_generated, assert_same

pytestmark = pytest.mark.usefixtures("always")


def test_a_chain_of_a_hundred_thousand_operators():
    x = torch.arange(8).to("wick")
    for _ in range(50_000):
        x = (x + 1).neg()
    assert x.tolist() == list(range(8))
    assert_generated()


@pytest.mark.parametrize("step", [layers, in_place])
def test_thousands_of_steps(step):
    def program(device):
        x = torch.ones(4, 8).to(device).clone()
        for weight in [torch.ones(8, 8).to(device) for _ in range(3000)]:
            x = step(x, weight)
        return x

    assert_same(program("wick"), program("cpu"), exact=True)
    assert_generated()
