#!/usr/bin/env python3
"""Times engines side by side on the same workloads and prints the ratios.

Every engine lives in a process of its own with empty caches. They take turns,
round after round, so a machine whose speed drifts slows all of them alike.

first   seconds from a built CPU model to its first result on the host
step    median milliseconds of a later step, with fresh input, read on the host
error   worst relative L2 distance from eager: of the first and a later output, or
        of each first gradient; infinite when training moved the weights elsewhere
memory  peak resident MiB
floor   milliseconds that wick's kernels would take at the peaks of arithmetic and memory
aten    wick's library calls and fallbacks during the timed steps
"""

import argparse
import importlib
import json
import math
import multiprocessing
import os
import statistics
import sys
import tempfile
import time
from dataclasses import asdict, dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from chart import draw
from engines import INFERENCE_ONLY, OURS, PYTORCH, Step, inference_step, training_step

Array = NDArray[np.floating]

TURN_SECONDS = 0.4
# Lets the thread pool of the engine that ran last stop spinning.
SETTLE_SECONDS = 0.25
# Without these, glibc returns freed tensors to the kernel and the peers pay page faults.
KEEP_FREED_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
# AdamW turns rounding noise in a vanishing gradient into whole steps, so this is loose.
MOVEMENT_TOLERANCE = 0.3
# Tensors below this share of the largest one's norm are judged against that share.
NEGLIGIBLE = 1e-4
LISTED_KERNELS = 8


@dataclass
class Result:
    first_s: float
    error: float
    rounds_ms: list[float] = field(default_factory=list)
    peak_mib: int = 0
    aten_calls: int = 0
    floor_ms: float = 0.0
    # The kernels that lie furthest above their floors.
    report: str = ""

    @property
    def step_ms(self) -> float:
        return statistics.median(self.rounds_ms)


def peak_mib() -> int:
    """Reads the kernel's figure for this program; getrusage would include the parent's."""
    with Path("/proc/self/status").open() as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) // 1024


def aten_calls() -> int:
    wick = sys.modules.get("torch_wick")
    if wick is None:
        return 0
    return sum(sum(wick.metrics()[key].values()) for key in ("library_calls", "fallbacks"))


def floors(step: Step, batch: torch.Tensor) -> tuple[float, str]:
    with sys.modules["torch_wick"].profile() as profile:
        step(batch)
    return 1e3 * profile.floor_seconds, profile.table(LISTED_KERNELS)


def weights(model: torch.nn.Module) -> Array:
    return torch.cat([p.detach().cpu().flatten() for p in model.parameters()]).numpy()


def distance(got: list[Array], want: list[Array]) -> float:
    norms = [float(np.linalg.norm(w)) for w in want]
    floor = NEGLIGIBLE * max(norms) or 1.0
    triples = zip(got, want, norms, strict=True)
    return float(np.max([np.linalg.norm(g - w) / max(n, floor) for g, w, n in triples]))


def serve(suite: str, name: str, engine: str, scratch: str, pipe: Connection) -> None:
    """Reports the first result, then times one turn for each request."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["WICK_CACHE_DIR"] = scratch
    workload = importlib.import_module(suite).WORKLOADS[name]
    model, batch = workload.build()
    torch.optim.SGD([torch.zeros(1)])  # pays PyTorch's one-off imports outside the clock
    initial = weights(model) if workload.train else None
    pipe.send("built")
    pipe.recv()
    start = time.perf_counter()
    if workload.train:
        step = training_step(engine, model)
    else:
        step = inference_step(engine, model, batch, scratch)
    answers = [step(batch).clone()]
    first = time.perf_counter() - start
    if workload.train:
        answers = [p.grad.to("cpu", copy=True) for p in model.parameters() if p.grad is not None]
    for shift in range(1, 4):
        later = step(batch.roll(shift, -1))
    if not workload.train:
        answers.append(later)
    movement = np.zeros(1) if initial is None else weights(model) - initial
    pipe.send((first, [a.numpy() for a in answers], movement))
    del answers, movement, initial
    if engine in OURS:
        # A compile in the background would take a core from the next engine's turn.
        torch.ops.wick.finish_compiles()
    calls_before = aten_calls()
    while pipe.recv():
        times: list[float] = []
        while len(times) < 2 or sum(times) < TURN_SECONDS:
            batch = batch.roll(1, -1)
            start = time.perf_counter()
            step(batch)
            times.append(time.perf_counter() - start)
        pipe.send((1e3 * statistics.median(times), peak_mib(), aten_calls() - calls_before))
    pipe.send(floors(step, batch) if engine == "wick" else (0.0, ""))


def race(suite: str, name: str, engines: list[str], rounds: int) -> dict[str, Result]:
    """Runs the engines, eager first. One that cannot run the workload is left out."""
    spawn = multiprocessing.get_context("spawn")
    results: dict[str, Result] = {}
    started, running = {}, {}
    with tempfile.TemporaryDirectory() as root:
        for engine in engines:
            ours, theirs = spawn.Pipe()
            scratch = tempfile.mkdtemp(dir=root)
            process = spawn.Process(target=serve, args=(suite, name, engine, scratch, theirs))
            process.start()
            theirs.close()
            started[engine] = process, ours
        # The processes start up together, but each has the machine to itself when it is timed.
        for _, ours in started.values():
            ours.recv()
        for engine, (process, ours) in started.items():
            time.sleep(SETTLE_SECONDS)
            ours.send("go")
            try:
                first, answers, movement = ours.recv()
            except EOFError:
                if engine == "eager":
                    raise
                print(f"{name}: {engine} could not run it", file=sys.stderr)
                continue
            if engine == "eager":
                expected, expected_movement = answers, movement
            on_course = distance([movement], [expected_movement]) <= MOVEMENT_TOLERANCE
            results[engine] = Result(first, distance(answers, expected) if on_course else math.inf)
            running[engine] = process, ours
        for _ in range(rounds):
            for engine, (_, pipe) in running.items():
                time.sleep(SETTLE_SECONDS)
                pipe.send(True)
                step_ms, results[engine].peak_mib, results[engine].aten_calls = pipe.recv()
                results[engine].rounds_ms.append(step_ms)
        for engine, (process, pipe) in running.items():
            pipe.send(False)
            results[engine].floor_ms, results[engine].report = pipe.recv()
            process.join()
    return results


def speedup(over: Result, result: Result) -> float:
    return statistics.median(a / b for a, b in zip(over.rounds_ms, result.rounds_ms, strict=True))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument(
        "--engines",
        default="eager-nhwc,inductor,onnxruntime,openvino,wick",
        help=f"besides eager, of: {', '.join(PYTORCH[1:] + INFERENCE_ONLY + OURS)}",
    )
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--suite", default="workloads", help="module that defines WORKLOADS")
    parser.add_argument(
        "--kernels", action="store_true", help="list wick's that lie furthest above their floors"
    )
    parser.add_argument("--json", help="write every figure to this file")
    parser.add_argument("--chart", type=Path, help="draw the speeds in this PNG or SVG file")
    args = parser.parse_args()
    os.environ.update(KEEP_FREED_MEMORY)
    suite = importlib.import_module(args.suite).WORKLOADS
    asked = ["eager", *(e for e in args.engines.split(",") if e != "eager")]
    if unknown := {*asked} - {*PYTORCH, *INFERENCE_ONLY, *OURS} or {*args.workloads} - {*suite}:
        parser.error(f"unknown: {', '.join(unknown)}")

    figures, speedups, failed = {}, {}, []
    leads: dict[str, list[float]] = {e: [] for e in asked if e in OURS}
    print(
        f"{'workload':18} {'engine':13} {'first':>7} {'step':>9}"
        f" {'x eager':>8} {'error':>8} {'memory':>7} {'aten':>6} {'floor':>8}"
    )
    for name in args.workloads or suite:
        engines = [e for e in asked if not (suite[name].train and e in INFERENCE_ONLY)]
        results = race(args.suite, name, engines, args.rounds)
        figures[name] = {engine: asdict(result) for engine, result in results.items()}
        speedups[name] = {e: speedup(results["eager"], r) for e, r in results.items()}
        for engine, r in results.items():
            print(
                f"{name:18} {engine:13} {r.first_s:7.2f} {r.step_ms:9.2f}"
                f" {speedups[name][engine]:8.2f} {r.error:8.1e}"
                f" {r.peak_mib:7} {r.aten_calls:6}" + (f" {r.floor_ms:8.2f}" if r.floor_ms else ""),
                flush=True,
            )
            if args.kernels and r.report:
                print(r.report)
        right = {
            e: r for e, r in results.items() if e == "eager" or r.error <= suite[name].tolerance
        }
        best = min((r for e, r in right.items() if e not in OURS), key=lambda r: r.step_ms)
        for engine, lead in leads.items():
            if engine in right:
                lead.append(speedup(best, right[engine]))
            else:
                failed.append(f"{engine} on {name}")
    for engine, lead in leads.items():
        if lead:
            print(
                f"{engine} over the fastest peer of each workload: geometric mean"
                f" {statistics.geometric_mean(lead):.2f}x, worst {min(lead):.2f}x"
            )
    if args.json:
        Path(args.json).write_text(json.dumps(figures, indent=1))
    if args.chart and asked[1:]:
        draw(speedups, args.chart)
    if failed:
        print("wrong or did not run:", ", ".join(failed))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
