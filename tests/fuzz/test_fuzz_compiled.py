"""The fuzzer's programs under torch.compile. Each new input breaks the graph."""

import itertools
import re

import pytest
import torch

from compiling import compiled
from oracle import assert_same
from programs import generate
from sides import Side


def outcome(program, run, wrap):
    names = Side("cpu", program.numerics, run).names
    torch.manual_seed(run.seed)
    for source in ("data", "buffer", "indices", "risky", "divisors"):
        names[source] = torch.compiler.disable(names[source])
    held = {}
    for line in program.lines:
        if line.startswith("del "):
            held.pop(line.removeprefix("del "))
        elif (name := line.partition(" = ")[0]).isidentifier():
            held[name] = None
    exec("\n    ".join(["def program():", *program.lines, f"return [{', '.join(held)}]"]), names)
    return wrap(names["program"])(), names["seen"]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(12))
def test_random_programs_agree_with_eager(seed):
    torch.compiler.reset()
    # Whatever the backend, AOTAutograd refuses some writes through `as_strided`, and after one
    # through `unfold` gives that view other strides.
    programs = map(generate, itertools.count(seed * 100))
    program = next(p for p in programs if not re.search("as_strided|unfold", "".join(p.lines)))
    run, numerics = program.runs[0], program.numerics
    got = outcome(program, run, lambda f: compiled(f, fullgraph=False, numerics=numerics))
    want = outcome(program, run, lambda f: f)
    assert_same(got, want, exact=numerics == "exact")
    assert numerics == "exact" or all(map(torch.equal, got[0], want[0]))
