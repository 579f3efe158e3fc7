#!/usr/bin/env python3
"""Ranks the kernels of many models by how much of their model's time lies above their floor.

A kernel's time is its least over several steps, as other programs can only slow it.
"""

import argparse
import importlib
import warnings

import torch_wick
from engines import inference_step, training_step
from peak import describe
from torch_wick._profile import KernelTime, Profile
from workloads import Workload

WARM_STEPS = 3
STEPS = 7


def best_profile(workload: Workload) -> Profile:
    model, batch = workload.build()
    step = (
        training_step("wick", model) if workload.train else inference_step("wick", model, batch, "")
    )
    for _ in range(WARM_STEPS):
        step(batch)
    best: dict[str, KernelTime] = {}
    for _ in range(STEPS):
        with torch_wick.profile() as profile:
            step(batch)
        for kernel in profile.kernels:
            key = f"{kernel.name} {kernel.extents}"
            best[key] = min(kernel, best.get(key, kernel), key=lambda each: each.seconds)
    return Profile(list(best.values()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", help="default: all")
    parser.add_argument("--suite", default="architectures", help="module that defines WORKLOADS")
    parser.add_argument("--rows", type=int, default=40)
    args = parser.parse_args()
    suite = importlib.import_module(args.suite).WORKLOADS
    # Models that are alike share a structure.
    warnings.filterwarnings("ignore", "wick: a program has been compiled again")
    torch_wick.set_options(compile="always")
    print(describe())
    ranked = []
    for name in args.workloads or suite:
        profile = best_profile(suite[name])
        share = profile.floor_seconds / profile.seconds
        print(f"{name:30}{profile.seconds * 1e3:8.2f} ms, of which the floor is {share:.0%}")
        ranked += [(each.excess_seconds / profile.seconds, name, each) for each in profile.kernels]
    print("\nabove       ms    floor calls")
    for share, name, kernel in sorted(ranked, key=lambda row: -row[0])[: args.rows]:
        print(
            f"{share:5.1%}{kernel.seconds * 1e3:9.3f}{kernel.floor_seconds * 1e3:9.3f}"
            f"{kernel.calls:6}  {name}: {kernel.name} {kernel.extents}"
        )


if __name__ == "__main__":
    main()
