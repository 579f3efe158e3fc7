"""Forks, interrupts, a lack of memory and an early exit, as staged/faults.py stages them."""

import json

import pytest

import processes
from staged import faults


@pytest.fixture(scope="module")
def process():
    return processes.run_script(faults.__file__)


@pytest.mark.parametrize("name", [fault.__name__ for fault in faults.FAULTS])
def test_the_device_survives(name, process):
    assert process.stdout, process.stderr
    if report := json.loads(process.stdout)[name]:
        pytest.fail(report)


def test_the_interpreter_exits_with_work_pending(process):
    assert process.returncode == 0, process.stderr
