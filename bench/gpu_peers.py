#!/usr/bin/env python3
"""Times the suite on PyTorch's own device, in eager and under Inductor. It does not need wick.

These are the figures to hold wick-pjrt's against. So the batch is already on the device, a step
ends when the device is idle, and TF32 is off unless WICK_TF32=1.
"""

import argparse
import os
import statistics
import time

import torch

from workloads import WORKLOADS


def milliseconds(name: str, device: str, compiles: bool, seconds: float) -> float:
    workload = WORKLOADS[name]
    model, batch = workload.build()
    model, batch = model.to(device), batch.to(device)
    forward = torch.compile(model) if compiles else model
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)

    def step() -> float:
        start = time.perf_counter()
        with torch.set_grad_enabled(workload.train):
            output = forward(batch)
        if workload.train:
            optimizer.zero_grad()
            (output - 1).square().mean().backward()
            optimizer.step()
        torch.get_device_module(device).synchronize()
        return time.perf_counter() - start

    for _ in range(3):
        step()
    times = [step()]
    while sum(times) < seconds:
        times.append(step())
    return 1e3 * statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workloads", nargs="*", metavar="workload", help=", ".join(WORKLOADS))
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--seconds", type=float, default=1)
    options = parser.parse_args()
    if unknown := set(options.workloads) - set(WORKLOADS):
        parser.error(f"there is no workload {', '.join(sorted(unknown))}")
    allows_tf32 = os.environ.get("WICK_TF32") == "1"
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = allows_tf32
    print(f"{'':18}eager, ms  Inductor, ms")
    for name in options.workloads or WORKLOADS:
        eager, inductor = (
            milliseconds(name, options.device, compiles, options.seconds)
            for compiles in (False, True)
        )
        print(f"{name:18}{eager:9.3f}{inductor:14.3f}", flush=True)


if __name__ == "__main__":
    main()
