"""A short, seeded run of the fuzzer. `make fuzz` is the long one."""

import pytest

from fuzz import report, shrunk
from programs import generate

PROGRAMS_PER_TEST = 50


@pytest.mark.parametrize("first", range(0, 400, PROGRAMS_PER_TEST))
def test_random_programs_agree_with_eager(first, pytestconfig):
    seeds = range(first, first + PROGRAMS_PER_TEST, pytestconfig.getoption("thin"))
    reports = filter(None, map(report, seeds))
    assert not (text := "\n".join(reports)), text


def test_shrinking_keeps_only_what_the_failure_needs():
    program = generate(0)
    needed = program.lines[2]
    small = shrunk(program, lambda candidate: needed in candidate.lines and candidate.runs)
    assert (small.lines, len(small.runs)) == ((needed,), 1)


def test_the_programs_have_large_buffers_errors_and_changing_sizes():
    programs = [generate(seed) for seed in range(PROGRAMS_PER_TEST)]
    text = "\n".join(line for program in programs for line in program.lines)
    assert all(part in text for part in ("buffer(", "for t in", "risky("))
    assert sum(len({run[1:] for run in p.runs}) > 1 for p in programs) > len(programs) / 2
