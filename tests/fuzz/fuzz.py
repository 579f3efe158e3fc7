"""Compares random programs on the device with CPU eager, and prints each failure, shrunk."""

import argparse
import gc
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import torch

from programs import generate
from running import check, tally

PROGRAMS_PER_REPORT = 500


def fault_of(program):
    try:
        check(program.numerics, program.lines, program.runs)
    except Exception as error:  # noqa: BLE001
        return error
    return None


def _smaller(program):
    for field in ("runs", "lines"):
        items = getattr(program, field)
        for i in reversed(range(len(items))):
            yield replace(program, **{field: items[:i] + items[i + 1 :]})
    for line in program.lines:
        if line.startswith("del "):
            gone = (line, f"{line[4:]} =")
            yield replace(program, lines=tuple(x for x in program.lines if not x.startswith(gone)))


def shrunk(program, fails=fault_of):
    """No run and no line can be left out of it."""
    while smaller := next(filter(fails, _smaller(program)), None):
        program = smaller
    return program


def script(program):
    """It runs in this folder, and is the body of a test for test_found.py."""
    lines = "".join(f"        {line!r},\n" for line in program.lines)
    runs = [tuple(run) for run in program.runs]
    return f"check(\n    {program.numerics!r},\n    [\n{lines}    ],\n    {runs},\n)"


def report(seed):
    """Nothing if the program of this seed passes."""
    program = generate(seed)
    if (fault := fault_of(program)) is None:
        return None
    program = shrunk(program)
    summary = " ".join(repr(fault_of(program) or fault).split())
    return f"# Program {seed}: {summary:.300}\nfrom running import check\n{script(program)}"


def _outcomes(journal):
    """By seed. A program that ended its process has an empty one."""
    lines = (line.partition(" ") for line in journal.read_text().splitlines() if line)
    return {int(seed): outcome for seed, _, outcome in lines}


def _run_all(seeds, journal):
    """Those that the journal does not show as passed, and new ones first. Gives each outcome."""
    outcomes = _outcomes(journal)
    left = sorted((s for s in seeds if outcomes.get(s) != "passed"), key=outcomes.__contains__)
    started = time.process_time()
    with journal.open("a") as file:
        for done, seed in enumerate(left, 1):
            print(f"\n{seed} ", end="", file=file, flush=True)
            if text := report(seed):
                print(text, flush=True)
            outcomes[seed] = "failed" if text else "passed"
            print(outcomes[seed], end="", file=file, flush=True)
            if done % PROGRAMS_PER_REPORT == 0:
                pace = (time.process_time() - started) / done
                counts = ", ".join(f"{count} {what}" for what, count in tally.items())
                print(f"# {done} of {len(left)}, {pace * 1e3:.0f} ms each: {counts}", flush=True)
    return [outcomes[seed] for seed in seeds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--programs", type=int, default=100_000)
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--threads", type=int, default=1, help="more divide the larger kernels")
    parser.add_argument(
        "--journal",
        type=Path,
        help="a file with a line for each seed, from which a later run resumes; "
        "after a crash its last line names the seed",
    )
    settings = parser.parse_args()
    torch.set_num_threads(settings.threads)
    # PyTorch's own objects are most of what each collection would visit.
    gc.freeze()
    with tempfile.TemporaryDirectory() as folder:
        journal = settings.journal or Path(folder, "journal")
        journal.touch()
        print(f"# Journal: {journal}", flush=True)
        outcomes = _run_all(range(settings.first, settings.first + settings.programs), journal)
    print(f"{len(outcomes)} programs, {outcomes.count('failed')} failures")
    return "failed" in outcomes


if __name__ == "__main__":
    sys.exit(main())
