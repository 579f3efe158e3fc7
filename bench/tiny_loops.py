#!/usr/bin/env python3
"""Times Python loops over tiny tensors beside eager, where calls cost more than arithmetic.

Each runs in a process of its own with empty caches, in which the two engines take turns.
"""

import argparse
import statistics
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torchdiffeq import odeint

import torch_wick
from isolation import run_in_new_process, timed

Loop = Callable[[], Tensor]
WARMING, ROUNDS = 5, 21


def episode(device: str) -> Loop:
    """A policy balances a pole. The host reads each action, and the state stays on the device."""
    layers = nn.Linear(4, 32), nn.Tanh(), nn.Linear(32, 32), nn.Tanh(), nn.Linear(32, 2)
    policy = nn.Sequential(*layers).to(device)
    start = (0.05 * torch.randn(4)).to(device)

    @torch.no_grad()
    def loop() -> Tensor:
        state = start
        for _ in range(200):
            force = 10.0 if policy(state).argmax().item() else -10.0
            _, speed, angle, spin = state.unbind()
            sine, cosine = angle.sin(), angle.cos()
            push = (force + 0.05 * spin * spin * sine) / 1.1
            turn = (9.8 * sine - cosine * push) / (0.5 * (4 / 3 - 0.1 * cosine * cosine / 1.1))
            state = state + 0.02 * torch.stack((speed, push - 0.05 * turn * cosine, spin, turn))
        return state.cpu()

    return loop


def three_bodies(device: str) -> Loop:
    start, masses = torch.randn(3, 3).to(device), (torch.rand(3, 1) + 1).to(device)

    def loop() -> Tensor:
        place, speed = start, torch.zeros_like(start)
        for _ in range(500):
            apart = place[None] - place[:, None]
            cubes = (apart.square().sum(-1, keepdim=True) + 0.01) ** 1.5
            speed = speed + 1e-3 * (masses * apart / cubes).sum(1)
            place = place + 1e-3 * speed
        return place.cpu()

    return loop


def lorenz(device: str) -> Loop:
    start, times = torch.ones(3).to(device), torch.linspace(0, 3, 301).to(device)

    def slope(_: Tensor, point: Tensor) -> Tensor:
        x, y, z = point
        return torch.stack((10 * (y - x), x * (28 - z) - y, x * y - 8 / 3 * z))

    def loop() -> Tensor:
        path: Tensor = odeint(slope, start, times, method="rk4")
        return path.cpu()

    return loop


LOOPS = {"episode": episode, "three-bodies": three_bodies, "lorenz-rk4": lorenz}


def seeded(name: str, device: str) -> Loop:
    torch.manual_seed(0)
    return LOOPS[name](device)


def run(name: str) -> None:
    loops = [seeded(name, device) for device in ("cpu", "wick")]
    first = [timed(loop) for loop in loops]
    for _ in range(WARMING):
        for loop in loops:
            loop()
    torch_wick.reset_metrics()
    turns = [[timed(loop) for loop in loops] for _ in range(ROUNDS)]
    eager, ours = (1e3 * statistics.median(times) for times in zip(*turns, strict=True))
    speed = statistics.median(theirs / mine for theirs, mine in turns)
    counts = torch_wick.metrics()
    print(
        f"{name:14}{eager:10.1f}{ours:10.1f}{speed:7.2f}{1e3 * first[1]:16.0f}"
        f"{counts['executions'] / ROUNDS:12.0f}{counts['plans'] / ROUNDS:7.0f}",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loops", nargs="*", metavar="loop", help=f"of {', '.join(LOOPS)}")
    names = parser.parse_args().loops
    if unknown := set(names) - set(LOOPS):
        parser.error(f"there is no loop {', '.join(sorted(unknown))}")
    print(f"{'':14} eager, ms  wick, ms  speed  first call, ms  executions  plans")
    for name in names or LOOPS:
        run_in_new_process(run, name)


if __name__ == "__main__":
    main()
