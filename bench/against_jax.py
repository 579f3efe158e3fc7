#!/usr/bin/env python3
"""Times a training step on the target xla-cpu beside the same model written in JAX.

Both get their batch from the host, apply Adam, and read the loss. JAX's models are written as its
users would: channels-last, with donated state. Each engine has a process of its own, and they take
turns. They start from the same weights, and must report the same losses.
"""

import argparse
import math
import multiprocessing
import os
import statistics
import sys
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

RATE, BETAS, EPSILON = 1e-4, (0.9, 0.999), 1e-8
HEADS = 8
TURN_SECONDS, SETTLE_SECONDS = 0.5, 0.1
Step = Callable[[], float]
Arrays = dict[str, Any]


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.a, self.b = (nn.Conv2d(channels, channels, 3, padding=1, bias=False) for _ in range(2))
        self.m, self.n = nn.BatchNorm2d(channels), nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        return F.relu(x + self.n(self.b(F.relu(self.m(self.a(x))))))


class Transformer(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.m, self.n = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 4 * width), nn.Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = self.qkv(self.m(x)).unflatten(-1, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        output: Tensor = x + self.down(F.gelu(self.up(self.n(x))))
        return output


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(784, 1024), nn.ReLU(), nn.Linear(1024, 1024), nn.ReLU(), nn.Linear(1024, 10)
    )


MODELS: dict[str, tuple[Callable[[], nn.Module], tuple[int, ...]]] = {
    "mlp": (mlp, (256, 784)),
    "resnet-block": (lambda: Residual(64), (16, 64, 28, 28)),
    "transformer-block": (lambda: Transformer(256), (8, 128, 256)),
}


def wick_step(name: str, model: nn.Module, batch: Tensor) -> Step:
    import torch_wick

    torch_wick.set_target(os.environ.get("WICK_TARGET", "xla-cpu"))
    optimizer = torch.optim.Adam(model.to("wick").parameters(), RATE, BETAS, EPSILON)

    def step() -> float:
        optimizer.zero_grad()
        loss = (model(batch.to("wick")) - 1).square().mean()
        loss.backward()
        optimizer.step()
        return float(loss.item())

    return step


def jax_forward(name: str, p: Arrays, running: Arrays, x: Any) -> tuple[Any, Arrays]:
    """The output, and batch norm's new running statistics."""
    import jax
    import jax.numpy as jnp

    running = dict(running)

    def linear(layer: str, x: Any) -> Any:
        return x @ p[f"{layer}.weight"] + p[f"{layer}.bias"]

    def norm(layer: str, x: Any, axes: tuple[int, ...]) -> Any:
        mean, variance = x.mean(axes, keepdims=True), x.var(axes, keepdims=True)
        for key, value in ((f"{layer}.running_mean", mean), (f"{layer}.running_var", variance)):
            if key in running:
                running[key] = 0.9 * running[key] + 0.1 * value.ravel()
        scaled = (x - mean) * jax.lax.rsqrt(variance + 1e-5)
        return scaled * p[f"{layer}.weight"] + p[f"{layer}.bias"]

    def convolve(layer: str, x: Any) -> Any:
        axes = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, p[f"{layer}.weight"], (1, 1), "SAME", None, None, axes
        )

    if name == "mlp":
        return linear("4", jax.nn.relu(linear("2", jax.nn.relu(linear("0", x))))), running
    if name == "resnet-block":
        inner = jax.nn.relu(norm("m", convolve("a", x), (0, 1, 2)))
        return jax.nn.relu(x + norm("n", convolve("b", inner), (0, 1, 2))), running
    heads = linear("qkv", norm("m", x, (-1,))).reshape(*x.shape[:2], 3, HEADS, -1)
    q, k, v = jnp.moveaxis(heads, 2, 0)
    x = x + linear("out", jax.nn.dot_product_attention(q, k, v, is_causal=True).reshape(x.shape))
    wide = jax.nn.gelu(linear("up", norm("n", x, (-1,))), approximate=False)
    return x + linear("down", wide), running


def jax_step(name: str, model: nn.Module, batch: Tensor) -> Step:
    import jax
    import jax.numpy as jnp

    def arranged(weight: Tensor) -> Any:
        order = {1: (0,), 2: (1, 0), 4: (2, 3, 1, 0)}[weight.dim()]
        return jnp.array(weight.detach().permute(order).numpy())

    def loss_of(weights: Arrays, running: Arrays, x: Any) -> tuple[Any, Arrays]:
        y, running = jax_forward(name, weights, running, x)
        return jnp.square(y - 1).mean(), running

    def update(state: tuple[Any, ...], x: Any) -> tuple[tuple[Any, ...], Any]:
        weights, running, first, second, steps = state
        (loss, running), slopes = jax.value_and_grad(loss_of, has_aux=True)(weights, running, x)
        steps += 1
        first = jax.tree.map(lambda m, g: BETAS[0] * m + (1 - BETAS[0]) * g, first, slopes)
        second = jax.tree.map(lambda v, g: BETAS[1] * v + (1 - BETAS[1]) * g * g, second, slopes)
        rate, root = RATE / (1 - BETAS[0] ** steps), jnp.sqrt(1 - BETAS[1] ** steps)
        weights = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v) / root + EPSILON), weights, first, second
        )
        return (weights, running, first, second, steps), loss

    compiled = jax.jit(update, donate_argnums=0)
    weights = {key: arranged(value) for key, value in model.named_parameters()}
    running = {key: arranged(value) for key, value in model.named_buffers() if value.dim() == 1}
    moments = (jax.tree.map(jnp.zeros_like, weights) for _ in range(2))
    state = (weights, running, *moments, jnp.zeros(()))
    x = (batch.permute(0, 2, 3, 1) if batch.dim() == 4 else batch).contiguous().numpy()

    def step() -> float:
        nonlocal state
        state, loss = compiled(state, x)
        return float(loss)

    return step


ENGINES = {"jax": jax_step, "wick": wick_step}


def serve(name: str, engine: str, pipe: Connection) -> None:
    torch.manual_seed(0)
    make, shape = MODELS[name]
    step = ENGINES[engine](name, make(), torch.randn(shape))
    pipe.send([step() for _ in range(4)])
    while pipe.recv():
        times: list[float] = []
        while sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            step()
            times.append(time.perf_counter() - start)
        pipe.send(1e3 * statistics.median(times))


def race(name: str, rounds: int) -> None:
    spawn = multiprocessing.get_context("spawn")
    pipes = []
    for engine in ENGINES:
        ours, theirs = spawn.Pipe()
        spawn.Process(target=serve, args=(name, engine, theirs), daemon=True).start()
        theirs.close()
        pipes.append(ours)
    losses = [pipe.recv() for pipe in pipes]
    if not all(math.isclose(*pair, rel_tol=1e-3) for pair in zip(*losses, strict=True)):
        sys.exit(f"{name}: the losses differ: {losses}")

    def turn(pipe: Connection) -> float:
        time.sleep(SETTLE_SECONDS)
        pipe.send(True)
        return float(pipe.recv())

    turns = [[turn(pipe) for pipe in pipes] for _ in range(rounds)]
    jax_ms, wick_ms = (statistics.median(times) for times in zip(*turns, strict=True))
    ratio = statistics.median(mine / other for other, mine in turns)
    print(f"{name:20}{jax_ms:9.2f}{wick_ms:10.2f}{ratio:7.2f}", flush=True)
    for pipe in pipes:
        pipe.send(False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", metavar="model", help=", ".join(MODELS))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.models) - set(MODELS):
        parser.error(f"there is no model {', '.join(sorted(unknown))}")
    print(f"{'':20}  JAX, ms  wick, ms  ratio")
    for name in options.models or MODELS:
        race(name, options.rounds)


if __name__ == "__main__":
    main()
