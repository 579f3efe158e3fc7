"""Under compile="auto", a loop goes on while its next program compiles."""

import random

import pytest
import torch

import processes
import torch_wick
from oracle import assert_generated, assert_same
from torch_wick._library import native

LINKS = [torch.sin, torch.tanh, torch.abs, torch.neg, torch.cos, torch.atan]


def chain(seed):
    """No other test has compiled it."""
    links = random.Random(seed).choices(LINKS, k=40)

    def function(x):
        for link in links:
            x = link(x)
        return x

    return function


def launches_in(function, x):
    torch_wick.reset_metrics()
    assert_same(function(x.to("wick")).cpu(), function(x))
    return torch_wick.metrics()["kernel_launches"]


def test_the_call_that_starts_a_compile_does_not_wait_for_it():
    function, x = chain("first"), torch.randn(100)
    assert launches_in(function, x) == 0
    assert launches_in(function, x) == 0
    assert torch_wick.metrics()["compiles"] == 1
    native.finish_compiles()
    launches_in(function, x)
    assert_generated()
    assert torch_wick.metrics()["compiles"] == 0


def test_a_call_that_must_be_compiled_waits_for_the_background_and_compiles_nothing_again():
    function, x = chain("second"), torch.randn(100)
    for _ in range(2):
        launches_in(function, x)
    with torch_wick.options(compile="always"):
        assert launches_in(function, x) > 0
    assert torch_wick.metrics()["compiles"] == 0


@pytest.fixture
def deterministic():
    torch.use_deterministic_algorithms(True)
    yield
    torch.use_deterministic_algorithms(False)


def test_deterministic_algorithms_leave_nothing_to_timing(deterministic):
    function, x = chain("third"), torch.randn(100)
    assert [launches_in(function, x) > 0 for _ in range(3)] == [False, True, True]


def test_deterministic_algorithms_let_a_tensor_reach_the_device(deterministic):
    """They give each new tensor a fill, which is still pending when its contents are copied."""
    x = torch.randn(3, 4)
    for source in (x, x.t(), x[:, ::2], x[0].expand(2, 4), x.to(torch.complex64).conj()):
        assert_same(source.to("wick").cpu(), source.clone(), exact=True)


def test_a_fork_and_an_exit_during_a_compile():
    printed, _ = processes.run("""
        import os, random, torch, torch_wick

        def start_compiling(seed):
            links = random.Random(seed).choices([torch.sin, torch.tanh, torch.cos], k=60)

            def run(x):
                for link in links:
                    x = link(x).cumsum(0) / 100
                return x.cpu()

            x = torch.randn(100)
            for _ in range(2):
                run(x.to("wick"))
            return lambda: torch.testing.assert_close(run(x.to("wick")), run(x))

        checks = [start_compiling(seed) for seed in range(3)]
        child = os.fork()
        with torch_wick.options(compile="always"):
            for check in checks:
                check()
        if child == 0:
            os._exit(0)
        start_compiling(3)
        print(os.waitpid(child, 0)[1])
    """)
    assert printed == "0"
