"""Runs a fuzzed program on CPU eager and on the device, line by line, and compares the two."""

import contextlib
import functools
import re
import warnings
from collections import Counter, deque

import torch

import torch_wick
from failures import Failure
from oracle import assert_same
from sides import Run, Side, TooLargeError

# What the runs of this process have exercised.
tally = Counter()


def is_risky(line):
    return "risky(" in line or "divisors(" in line


def _is_read(line):
    return "seen." in line or line.endswith("data_ptr()")


def _statements(loop):
    """A failure is followed line by line, and could not see what one line does to itself."""
    turns, body = re.fullmatch(r"for t in range\((\d+)\): (.*)", loop).groups()
    return [line for t in range(int(turns)) for line in (f"t = {t}", *body.split("; "))]


def _compare(exact, name, ours, theirs):
    if not isinstance(theirs, torch.Tensor):
        assert ours == theirs or (ours != ours and theirs != theirs), f"{name} differs"
        return
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), f"the type of {name} differs"
    assert not theirs.numel() or ours.stride() == theirs.stride(), f"the strides of {name} differ"
    assert ours.storage_offset() == theirs.storage_offset(), f"the offset of {name} differs"
    if exact:
        assert_same(ours, theirs, exact)
    else:
        assert torch.equal(ours.cpu(), theirs), f"the values of {name} differ"


def _run(numerics, lines, run):
    cpu, wick = Side("cpu", numerics, run), Side("wick", numerics, run)
    compare = functools.partial(_compare, numerics == "exact")
    failure = None
    waiting = deque(lines)
    while waiting:
        line = waiting.popleft()
        if failure and "; " in line:
            waiting.extendleft(reversed(_statements(line)))
            continue
        if failure and (failure.raised or _is_read(line) or is_risky(line)):
            if not failure.raised and _is_read(line):
                failure.raised = wick.execute(line)
                assert failure.raised or "data_ptr" in line, f"no error by the time of {line}"
            failure = failure.end(compare)
        if failure:
            failure.follow(line)
        elif is_risky(line) and run.seed % 3 and (started := Failure(cpu, wick)).begin(line):
            failure = started
            tally["value errors"] += 1
        else:
            want, got = cpu.execute(line), wick.execute(line)
            assert type(got) is type(want), f"{got!r} for {want!r} at {line}"
    if failure:
        failure.end(compare)
    torch_wick.sync()
    for ours, theirs in zip(wick.names["seen"], cpu.names["seen"], strict=True):
        compare("a read", ours, theirs)
    for name, theirs in cpu.tensors().items():
        compare(name, wick.names[name], theirs)
    tally["runs"] += 1


def check(numerics, lines, runs):
    """Each run gives eager's tensors, and eager's type of error at each line that raises one."""
    with torch_wick.options(numerics=numerics, compile="always"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for run in runs:
            try:
                with contextlib.suppress(TooLargeError):
                    _run(numerics, lines, Run(*run))
            finally:
                with contextlib.suppress(Exception):
                    torch_wick.sync()
