#!/usr/bin/env python3
"""Serves one model from as many threads as there are cores, each with `set_num_threads(1)`.

alone      requests a second from one thread
together   requests a second from all of them
short p99  milliseconds of a short request, while the other threads serve long ones
memory     MiB that the device holds after one thread has served, and after eight have at once
"""

import os
import statistics
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

import torch_wick
from workloads import bert

ENGINES = ("eager", "wick", "wick-compile")
SECONDS, ROUNDS = 1.5, 5
Shape = tuple[int, int]
SHORT, USUAL, LONG = (1, 12), (1, 128), (8, 256)
Request = Callable[[Shape], object]


def server(engine: str) -> Request:
    device = "wick" if engine == "wick" else "cpu"
    model: Callable[..., torch.Tensor] = bert(1, 1, 6)[0].eval().to(device)
    if engine == "wick-compile":
        model = torch.compile(model, backend="wick", dynamic=False, options={"freeze": True})
    return torch.no_grad()(lambda shape: model(torch.randint(1000, shape).to(device)).cpu())


def latencies(request: Request, shapes: list[Shape], seconds: float = SECONDS) -> list[list[float]]:
    """Of each thread's requests. There is a thread for each shape."""
    warm = threading.Barrier(len(shapes))

    def serve(shape: Shape) -> list[float]:
        torch.set_num_threads(1)
        with torch_wick.options(compile="always"):
            request(shape)
        request(shape)
        warm.wait()
        times: list[float] = []
        while sum(times) < seconds:
            start = time.perf_counter()
            request(shape)
            times.append(time.perf_counter() - start)
        return times

    with ThreadPoolExecutor(len(shapes)) as pool:
        return list(pool.map(serve, shapes))


def measure(request: Request) -> tuple[float, float, float, float]:
    cores = len(os.sched_getaffinity(0))
    alone, together = (
        sum(len(times) / sum(times) for times in latencies(request, [USUAL] * threads))
        for threads in (1, cores)
    )
    short = sorted(latencies(request, [SHORT] + [LONG] * (cores - 1))[0])
    return alone, together, together / alone / cores, 1e3 * short[len(short) * 99 // 100]


def report_memory(request: Request) -> None:
    for threads in (1, 8):
        latencies(request, [USUAL] * threads, 0.3)
        whole = torch.accelerator.memory_allocated()
        torch.accelerator.empty_cache()
        kept = torch.accelerator.memory_allocated()
        arenas = whole - kept
        print(f"memory of {threads}: {kept / 2**20:.1f} MiB, and {arenas / 2**20:.1f} of arenas")


def main() -> None:
    servers = {engine: server(engine) for engine in ENGINES}
    report_memory(servers["wick"])
    rounds = [{engine: measure(servers[engine]) for engine in ENGINES} for _ in range(ROUNDS)]
    print(f"{'':13}  alone  together  over eager  share of cores  short p99")
    for engine in ENGINES:
        columns = zip(*(each[engine] for each in rounds), strict=True)
        alone, together, share, p99 = map(statistics.median, columns)
        lead = statistics.median(each[engine][1] / each["eager"][1] for each in rounds)
        print(f"{engine:13}{alone:7.1f}{together:10.1f}{lead:12.2f}{share:16.2f}{p99:11.1f}")


if __name__ == "__main__":
    main()
