#!/usr/bin/env python3
"""Times how much a step slows down when its threads do not each have a core, beside eager.

Each engine has a process of its own, and they take turns. A figure is a step's mean time over its
time on a quiet machine in the same round.
"""

import argparse
import multiprocessing
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from multiprocessing.connection import Connection

import torch

from engines import inference_step, training_step
from workloads import WORKLOADS

ENGINES = ("eager", "wick")
CROWDS = ("quiet", "busy neighbour", "four times the threads", "four callers")
SECONDS, ROUNDS = 0.6, 5


def serve(name: str, engine: str, pipe: Connection) -> None:
    workload = WORKLOADS[name]
    cores = torch.get_num_threads()

    def prepare() -> Callable[[], object]:
        model, batch = workload.build()
        if workload.train:
            return partial(training_step(engine, model), batch)
        return partial(inference_step(engine, model, batch, ""), batch)

    # OpenMP stops spinning while its teams outnumber the cores, which would slow eager's quiet
    # turn. So every team belongs to a thread that ends.
    with ThreadPoolExecutor(1) as pool:
        step = pool.submit(prepare).result()

    def rate(threads: int) -> float:
        torch.set_num_threads(threads)
        step()
        steps, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < SECONDS:
            step()
            steps += 1
        return steps / elapsed

    with ThreadPoolExecutor(1) as pool:
        list(pool.map(rate, [cores] * 3))
    while crowd := pipe.recv():
        callers = 4 if crowd == "four callers" and not workload.train else 1
        threads = 4 * cores if crowd == "four times the threads" else cores
        with ThreadPoolExecutor(callers) as pool:
            pipe.send(sum(pool.map(rate, [threads] * callers)))


@contextmanager
def neighbours(count: int) -> Iterator[None]:
    hogs = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(count)]
    try:
        yield
    finally:
        for hog in hogs:
            hog.kill()
            hog.wait()


def race(name: str) -> None:
    spawn = multiprocessing.get_context("spawn")
    pipes = []
    for engine in ENGINES:
        ours, theirs = spawn.Pipe()
        spawn.Process(target=serve, args=(name, engine, theirs), daemon=True).start()
        pipes.append(ours)

    def turn(pipe: Connection, crowd: str) -> float:
        with neighbours(max(len(os.sched_getaffinity(0)) // 2, 1) * (crowd == "busy neighbour")):
            pipe.send(crowd)
            return float(pipe.recv())

    for pipe in pipes:
        turn(pipe, "quiet")
    crowds = CROWDS[:-1] if WORKLOADS[name].train else CROWDS
    rounds = [[[turn(pipe, crowd) for crowd in crowds] for pipe in pipes] for _ in range(ROUNDS)]
    for place, crowd in list(enumerate(crowds))[1:]:
        eager, wick = (statistics.median(r[i][0] / r[i][place] for r in rounds) for i in (0, 1))
        print(f"{name:16}{crowd:24}{eager:7.2f}{wick:7.2f}{wick / eager:7.2f}", flush=True)
    for pipe in pipes:
        pipe.send(None)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="workload", help=", ".join(WORKLOADS))
    names = parser.parse_args().workloads
    if unknown := set(names) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    print(f"{'':40}  eager   wick  ratio")
    for name in names or ("mobilenetv3", "vit-small", "train-mlp"):
        race(name)


if __name__ == "__main__":
    main()
