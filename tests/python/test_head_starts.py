"""Steps that start while they are recorded, as staged/head_starts.py stages them."""

import json

import pytest

import processes
from staged import head_starts


@pytest.fixture(scope="module")
def process():
    return processes.run_script(head_starts.__file__, WICK_OVERLAP="always")


@pytest.mark.parametrize("name", [loop.__name__ for loop in head_starts.LOOPS])
def test_the_loop_gives_eagers_results(name, process):
    assert process.stdout, process.stderr
    if report := json.loads(process.stdout)[name]:
        pytest.fail(report)


def test_the_interpreter_exits_with_a_step_under_way(process):
    assert process.returncode == 0, process.stderr
