"""Times a few networks on more and more threads, beside eager. It needs nothing but this package.

`within` gives one request all the threads. `across` serves a request on each, with one thread each.
A share is the speed over that of one thread, divided by the threads.
"""

import argparse
import copy
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import torch
from torch import Tensor, nn

import torch_wick

DEVICES = ("cpu", "wick")
Step = Callable[[], object]


class Bottleneck(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        narrow = channels // 4
        layers = (channels, narrow, 1), (narrow, narrow, 3), (narrow, channels, 1)
        self.body = nn.Sequential(*(convolution(*layer) for layer in layers))

    def forward(self, x: Tensor) -> Tensor:
        change: Tensor = self.body(x)
        return x + change


def convolution(inputs: int, outputs: int, taps: int, stride: int = 1) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, taps, stride, taps // 2, bias=False)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs), nn.ReLU())


def residual(batch: int, side: int) -> tuple[nn.Module, Tensor]:
    layers = [convolution(3, 128, 7, 2)]
    for channels in (256, 512, 1024, 2048):
        layers += [convolution(channels // 2, channels, 1, 2)]
        layers += [Bottleneck(channels) for _ in range(3)]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1)), torch.randn(batch, 3, side, side)


def encoder(batch: int, length: int) -> tuple[nn.Module, Tensor]:
    layer = nn.TransformerEncoderLayer(384, 12, 1536, dropout=0, batch_first=True)
    return nn.TransformerEncoder(layer, 6), torch.randn(batch, length, 384)


# Each with whether it trains.
NETWORKS: dict[str, tuple[Callable[[], tuple[nn.Module, Tensor]], bool]] = {
    "residual": (lambda: residual(1, 224), False),
    "encoder": (lambda: encoder(1, 128), False),
    "encoder-b8": (lambda: encoder(8, 128), False),
    "train-residual": (lambda: residual(8, 112), True),
    "train-encoder": (lambda: encoder(4, 128), True),
}


def step_of(model: nn.Module, batch: Tensor, trains: bool, device: str) -> Step:
    placed = copy.deepcopy(model).train(trains).to(device)
    if not trains:
        return torch.no_grad()(lambda: placed(batch.to(device)).cpu())
    optimizer = torch.optim.AdamW(placed.parameters(), 1e-4, fused=device == "cpu" or None)

    def step() -> Tensor:
        optimizer.zero_grad()
        loss: Tensor = placed(batch.to(device)).square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach().cpu()

    return step


def rate(step: Step, servers: int, threads: int, seconds: float) -> float:
    """Steps a second, of that many servers together. Each is a new thread, with a new team."""
    warm = Barrier(servers)

    def serve(_: int) -> float:
        torch.set_num_threads(threads)
        with torch_wick.options(compile="always"):
            step()
            warm.wait()
            steps, start = 0, time.perf_counter()
            while (elapsed := time.perf_counter() - start) < seconds or steps == 0:
                step()
                steps += 1
        return steps / elapsed

    with ThreadPoolExecutor(servers) as pool:
        return sum(pool.map(serve, range(servers)))


def race(name: str, way: str, counts: list[int], seconds: float, rounds: int) -> None:
    make, trains = NETWORKS[name]

    def prepare() -> list[Step]:
        model, batch = make()
        return [step_of(model, batch, trains, device) for device in DEVICES]

    # A team left on this thread would keep OpenMP from spinning, and so slow eager.
    with ThreadPoolExecutor(1) as pool:
        steps = pool.submit(prepare).result()

    def turn(count: int) -> list[float]:
        servers, threads = (count, 1) if way == "across" else (1, count)
        return [rate(step, servers, threads, seconds) for step in steps]

    # A program is shaped for the team that first asks for it, so the largest goes first.
    turn(counts[-1])
    turns = [[turn(count) for count in counts] for _ in range(rounds)]
    for place, count in enumerate(counts):
        eager, ours = (statistics.median(each[place][i] for each in turns) for i in (0, 1))
        shares = (
            statistics.median(each[place][i] / each[0][i] for each in turns) / count for i in (0, 1)
        )
        print(
            f"{name:16}{way:8}{count:7}{eager:10.1f}{ours:10.1f}{ours / eager:7.2f}",
            *(f"{share:12.0%}" for share in shares),
            flush=True,
        )


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m torch_wick.scaling", description=__doc__)
    parser.add_argument("networks", nargs="*", metavar="network", help=", ".join(NETWORKS))
    parser.add_argument("--threads", type=int, default=torch.get_num_threads(), help="the most")
    parser.add_argument("--seconds", type=float, default=0.5, help="of one turn")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args(arguments)
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"there is no network {', '.join(sorted(unknown))}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    most = options.threads
    counts = sorted({most, *(1 << power for power in range(most.bit_length()))})
    print(f"{'':24}threads  eager, /s  wick, /s   lead  eager's share  wick's share")
    for name in options.networks or NETWORKS:
        for way in ("within",) if NETWORKS[name][1] else ("within", "across"):
            race(name, way, counts, options.seconds, options.rounds)


if __name__ == "__main__":
    main()
