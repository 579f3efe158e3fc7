#!/usr/bin/env python3
"""Times a DistributedDataParallel step on the device beside CPU's, at one thread a rank.

Two ranks talk over Gloo on the loopback interface, and the devices take turns. CPU gets PyTorch's
fused AdamW. The ratio is taken round by round, and above 1 the device is faster.
"""

import argparse
import copy
import os
import statistics
import tempfile
import time

import torch
import torch.distributed as dist
from torch.multiprocessing.spawn import spawn
from torch.nn.parallel import DistributedDataParallel

import torch_wick  # noqa: F401
from compare import KEEP_FREED_MEMORY
from engines import Step, training_step
from workloads import WORKLOADS

RANKS = 2
ENGINES = {"eager": "cpu", "wick": "wick"}
# The first step makes the optimizer's state, and the second arranges the buckets anew.
WARM_UP_STEPS = 3
TURN_SECONDS = 0.2
TRAINING = [name for name, workload in WORKLOADS.items() if workload.train]


def seconds_per_step(step: Step, batch: torch.Tensor, steps: int) -> float:
    """Of the slower rank, so that all agree on it."""
    dist.barrier()
    start = time.perf_counter()
    for _ in range(steps):
        step(batch)
    seconds = torch.tensor((time.perf_counter() - start) / steps)
    dist.all_reduce(seconds, dist.ReduceOp.MAX)
    return seconds.item()


def race(name: str, rounds: int) -> str:
    model, batch = WORKLOADS[name].build()
    batch = batch.roll(dist.get_rank(), -1)
    steps = {
        engine: training_step(engine, DistributedDataParallel(copy.deepcopy(model).to(device)))
        for engine, device in ENGINES.items()
    }
    losses = {e: [step(batch).item() for _ in range(WARM_UP_STEPS)] for e, step in steps.items()}
    torch.testing.assert_close(losses["wick"], losses["eager"], rtol=1e-2, atol=0)
    torch.ops.wick.finish_compiles()
    repeats = 1 + int(TURN_SECONDS / seconds_per_step(steps["wick"], batch, 1))
    turns = [[seconds_per_step(s, batch, repeats) for s in steps.values()] for _ in range(rounds)]
    eager, ours = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
    ratio = statistics.median(theirs / mine for theirs, mine in turns)
    return f"{name:18}{eager:10.2f}{ours:10.2f}{ratio:8.2f}"


def run_rank(rank: int, meeting_place: str, names: list[str], rounds: int) -> None:
    torch.set_num_threads(1)
    dist.init_process_group("gloo", meeting_place, rank=rank, world_size=RANKS)
    for name in names:
        row = race(name, rounds)
        if rank == 0:
            print(row, flush=True)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help=f"among {', '.join(TRAINING)}")
    parser.add_argument("--rounds", type=int, default=9)
    args = parser.parse_args()
    if unknown := set(args.workloads) - set(TRAINING):
        parser.error(f"unknown: {', '.join(unknown)}")
    if args.rounds < 1:
        parser.error("--rounds must be at least 1")
    os.environ.update(KEEP_FREED_MEMORY, GLOO_SOCKET_IFNAME="lo")
    print(f"{'ms a step':18}{'eager':>10}{'wick':>10}{'ratio':>8}", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        meeting_place = f"file://{folder}/store"
        spawn(run_rank, (meeting_place, args.workloads or TRAINING, args.rounds), RANKS)


if __name__ == "__main__":
    main()
