"""No operator of the dispatcher crashes on the device, or fails there for no reason."""

import json

import operator_sweep
import processes

# By whether it is composite, as only such a kernel sees the device's own tensors.
ONE_IN = {True: 60, False: 300}

PLANTED = """
import ctypes, torch, operator_sweep

def read(x):
    if not x.is_cpu:
        ctypes.string_at(8, 1)

def refuse(x):
    assert x.is_cpu, "missing kernel"

library = torch.library.Library("planted", "DEF")
for kernel in (read, refuse):
    library.define(f"{kernel.__name__}(Tensor x) -> ()")
    library.impl(kernel.__name__, kernel, "CompositeImplicitAutograd")
operator_sweep.main(["planted::read", "planted::refuse", "aten::choose_qparams_optimized"])
"""


def findings(*arguments):
    """The faults, and how many operators CPU accepted a call of."""
    finished = processes.run_script(*arguments)
    assert finished.returncode == 0, finished.stderr
    lines = finished.stdout.splitlines()
    reports = [json.loads(line) for line in lines if line.startswith('{"operator"')]
    faults = [each for each in reports if "accepted" not in each]
    return faults, sum(each.get("accepted", 0) > 0 for each in reports)


def test_operators(share):
    names = [
        name
        for name in operator_sweep.operator_names()
        if share.takes(name, ONE_IN[operator_sweep.runs_pytorchs_composite(name)])
    ]
    faults, reached = findings(operator_sweep.__file__, *names)
    assert faults == []
    assert reached > len(names) / 2


def test_the_sweep_finds_planted_faults():
    faults, _ = findings("-c", PLANTED)
    assert [(each["operator"], "crash" in each) for each in faults] == [
        ("planted::read", True),
        ("planted::refuse", False),
    ]
