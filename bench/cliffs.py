#!/usr/bin/env python3
"""Times ordinary loops that are easy for a lazy compiler to make slow, beside eager.

Each job runs at its size and at ten times that, in a process of its own with empty caches, in which
the two engines take turns. The ratio is the device's time over eager's, once both are warm.
"""

import argparse
import random
import statistics
from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
import torchvision
from torch import Tensor, nn

import torch_wick
from isolation import run_in_new_process, timed

DEVICES = ("cpu", "wick")
Step = Callable[[], object]
Job = Callable[[str, int], Step]


def replay_buffer(device: str, scale: int) -> Step:
    rows = 20_000 * scale
    buffer, row = torch.zeros(rows, 256).to(device), torch.randn(256).to(device)
    draw, indices = random.Random(0), torch.randint(rows, (64,)).to(device)

    def step() -> float:
        buffer[draw.randrange(rows)] = row
        return buffer[indices].sum().item()

    return step


def cache_and_topk(device: str, scale: int) -> Step:
    length = 2048 * scale
    cache, key = torch.zeros(8, length, 64).to(device), torch.randn(8, 64).to(device)
    logits, draw = torch.randn(32_000).to(device), random.Random(0)

    def step() -> Tensor:
        at = draw.randrange(length)
        cache[:, at] = key
        return (logits + cache[:, at].sum()).topk(8).indices.cpu()

    return step


def row_recurrence(device: str, scale: int) -> Step:
    rows, x = torch.zeros(2000 * scale, 8, 256).to(device), torch.randn(8, 256).to(device)

    def step() -> Tensor:
        for t in range(1, len(rows)):
            rows[t] = rows[t - 1].tanh() + x
        return rows[-1].cpu()

    return step


def convolution(device: str, size: int, taps: int, **geometry: int) -> Step:
    x = torch.randn(1, 16, size, size).to(device).requires_grad_()
    weight = torch.randn(16, 16, taps, taps).to(device).requires_grad_()

    def step() -> list[Tensor]:
        y = F.conv2d(x, weight, **geometry)  # type: ignore[call-overload]
        gradients = torch.autograd.grad(y.square().sum(), [x, weight])
        return [gradient.flatten()[0].cpu() for gradient in gradients]

    return step


def long_stride(device: str, scale: int) -> Step:
    stride = 12 * scale + 8
    return convolution(device, 4 * stride, stride, stride=stride)


def sparse_stride(device: str, scale: int) -> Step:
    stride = 12 * scale + 8
    return convolution(device, 4 * stride, 3, stride=stride)


def wide_padding(device: str, scale: int) -> Step:
    return convolution(device, 16, 3, padding=200 * scale, dilation=200 * scale)


def fresh_chains(device: str, scale: int) -> Step:
    """No chain comes twice."""
    draw, x = random.Random(0), torch.randn(4096).to(device)
    links: list[Callable[[Tensor], Tensor]] = [
        torch.sin,
        torch.tanh,
        torch.abs,
        torch.neg,
        torch.sigmoid,
        lambda y: y * 1.01,
        lambda y: y + x,
        lambda y: y - 0.1,
    ]

    def step() -> Tensor:
        y = x
        for link in draw.choices(links, k=1500 * scale):
            y = link(y)
        return y.cpu()

    return step


def small_network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(3, 16, 3, 2, 1), nn.BatchNorm2d(16), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 5, 2), nn.ReLU(), nn.AvgPool2d(2, ceil_mode=True)),
        *(nn.Conv2d(32, 32, 3, 1, 1), nn.ReLU(), nn.AdaptiveAvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(128, 10)),
    )


def changing_sizes(make: Callable[[], nn.Module], device: str, scale: int) -> Step:
    """Trains on another image size at each step."""
    model, draw = make().to(device), random.Random(0)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)
    smallest = round(72 * scale**0.5)

    def step() -> float:
        size = [draw.randrange(smallest, 2 * smallest) for _ in range(2)]
        optimizer.zero_grad()
        scores = model(torch.randn(2, 3, *size).to(device))
        loss = F.cross_entropy(scores, torch.tensor([1, 7]).to(device))
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


# Each with the steps that warm it up, and those that are timed.
JOBS: dict[str, tuple[Job, int, int]] = {
    "replay-buffer": (replay_buffer, 20, 500),
    "cache-and-topk": (cache_and_topk, 20, 500),
    "row-recurrence": (row_recurrence, 3, 5),
    "long-stride": (long_stride, 3, 10),
    "sparse-stride": (sparse_stride, 3, 20),
    "wide-padding": (wide_padding, 3, 100),
    "fresh-chains": (fresh_chains, 3, 10),
    "sizes-small-network": (partial(changing_sizes, small_network), 200, 100),
    "sizes-resnet18": (partial(changing_sizes, torchvision.models.resnet18), 30, 20),
}


def run(name: str, scale: int) -> None:
    job, warming, timing = JOBS[name]
    steps = [job(device, scale) for device in DEVICES]
    slowest = max(timed(steps[1]) for _ in range(warming))
    for _ in range(warming):
        steps[0]()
    early = torch_wick.metrics()["compiles"]
    turns = [[timed(step) for step in steps] for _ in range(timing)]
    # The mean, as a compile now and then is part of the cost.
    eager, ours = (1e3 * statistics.mean(times) for times in zip(*turns, strict=True))
    late = torch_wick.metrics()["compiles"] - early
    print(
        f"{name:22}{scale:6}{eager:10.3f}{ours:10.3f}{ours / eager:7.2f}"
        f"{slowest:17.2f}{early:15}{late:6}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="job", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10])
    arguments = parser.parse_args()
    if unknown := set(arguments.jobs) - set(JOBS):
        parser.error(f"there is no job {', '.join(sorted(unknown))}")
    print(f"{'':22} scale eager, ms  wick, ms  ratio  slowest step, s  compiles: cold  warm")
    for name in arguments.jobs or JOBS:
        for scale in arguments.scales:
            run_in_new_process(run, name, scale)


if __name__ == "__main__":
    main()
