#!/usr/bin/env python3
"""Times the way from a built CPU model to its first result, in seconds.

eager    PyTorch's own
cold     the device's, with empty caches
warm     the device's in a new process, with the disk cache that `cold` left
kernels  those that `warm` compiled
backend  torch.compile's, with empty caches
capture  the share of that which is Dynamo's and AOTAutograd's: all but the time in wick's graphs
         and what a later step spends outside them

Each figure comes from a process of its own, forked after the imports that all of them share.
"""

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch

from engines import inference_step, training_step
from workloads import WORKLOADS

SHARED_IMPORTS = ["torch._dynamo", "timm", "transformers.models.llama.modeling_llama"]


class Stopwatch:
    """Adds up the time spent in the functions that it wraps."""

    seconds = 0.0

    def around(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any) -> Any:
            start = time.perf_counter()
            try:
                return function(*args)
            finally:
                self.seconds += time.perf_counter() - start

        return timed


def first_result(name: str, engine: str, cache: str) -> tuple[float, int, float]:
    """The seconds, the kernels compiled, and the seconds of capture."""
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = os.environ["WICK_CACHE_DIR"] = cache
    workload = WORKLOADS[name]
    model, batch = workload.build()
    torch.optim.SGD([torch.zeros(1)])  # pays PyTorch's one-off imports outside the clock
    ours = Stopwatch()
    start = time.perf_counter()
    if engine == "wick-compile":
        from wick_backend._program import Program

        ours.seconds = time.perf_counter() - start
        for method in ("__init__", "__call__"):
            setattr(Program, method, ours.around(getattr(Program, method)))
    if workload.train:
        step = training_step(engine, model)
    else:
        step = inference_step(engine, model, batch, cache)
    step(batch)
    first = time.perf_counter() - start
    if engine == "eager":
        return first, 0, 0
    import torch_wick

    kernels = torch_wick.metrics()["kernels_compiled"]
    if engine == "wick":
        return first, kernels, 0
    others, ours.seconds, start = first - ours.seconds, 0, time.perf_counter()
    step(batch)
    return first, kernels, others - (time.perf_counter() - start - ours.seconds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help=f"default: {', '.join(WORKLOADS)}")
    parser.add_argument("--no-backend", action="store_true", help="leave out torch.compile")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(SHARED_IMPORTS)

    def measure(*job: str) -> tuple[float, int, float]:
        with ProcessPoolExecutor(1, context) as process:
            return process.submit(first_result, *job).result()

    print(
        "| Workload | eager | cold | warm | kernels | backend | capture |",
        "|---" * 7 + "|",
        sep="\n",
    )
    for name in arguments.workloads or WORKLOADS:
        with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as empty:
            runs = [measure(name, engine, cache) for engine in ("eager", "wick", "wick")]
            cells = [name, *(f"{run[0]:.2f}" for run in runs), runs[2][1], "-", "-"]
            if not arguments.no_backend:
                first, _, capture = measure(name, "wick-compile", empty)
                cells[-2:] = f"{first:.2f}", f"{capture / first:.0%}"
        print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
