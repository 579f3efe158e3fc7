#!/usr/bin/env python3
"""Times whole jobs whose shapes or graphs change as they run, on the device beside eager.

Weights are seeded and nothing is downloaded. Each job runs in a process of its own with empty
caches, in which the two engines take turns. A ratio above 1 means that the device is faster.
"""

import argparse
import copy
import random
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

import torch_wick
from isolation import run_in_new_process, timed
from workloads import bert, llama

DEVICES = ("cpu", "wick")
NEW_TOKENS = 64


def report(label: str, seconds: dict[str, float]) -> None:
    eager, ours = seconds["cpu"], seconds["wick"]
    counts = torch_wick.metrics()
    aten = sum(counts["library_calls"].values()) + sum(counts["fallbacks"].values())
    print(
        f"{label:36}{eager:9.3f}{ours:9.3f}{eager / ours:8.2f}"
        f"{counts['compiles']:10}{counts['kernels_compiled']:9}{aten:7}",
        flush=True,
    )
    torch_wick.reset_metrics()


class Int8Linear(nn.Module):
    """Weights in int8, with a scale for each output."""

    weight: Tensor
    scales: Tensor

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        scales = linear.weight.detach().abs().amax(1) / 127
        self.register_buffer("weight", (linear.weight.detach() / scales[:, None]).round().char())
        self.register_buffer("scales", scales)

    def forward(self, x: Tensor) -> Tensor:
        product = torch._weight_int8pack_mm(x.flatten(0, -2), self.weight, self.scales)
        return product.view(*x.shape[:-1], -1)


class Adapted(nn.Module):
    """A frozen layer with a LoRA adapter."""

    def __init__(self, linear: nn.Linear, rank: int = 8) -> None:
        super().__init__()
        self.linear = linear
        self.down = nn.Linear(linear.in_features, rank, bias=False)
        self.up = nn.Linear(rank, linear.out_features, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.linear(x) + 2 * self.up(self.down(x))
        return result


def replace_linears(model: nn.Module, wrap: Callable[[nn.Linear], nn.Module], *names: str) -> None:
    for parent in list(model.modules()):
        for name, child in parent.named_children():
            if isinstance(child, nn.Linear) and (not names or name in names):
                setattr(parent, name, wrap(child))


def on_both(model: nn.Module) -> dict[str, Any]:
    return {device: copy.deepcopy(model).to(device) for device in DEVICES}


def generate(precision: str) -> None:
    model: Any = llama(1, 1, 30, 49152)[0].eval().inner
    model.to(torch.bfloat16 if precision == "bfloat16" else torch.float32)
    if precision == "int8":
        replace_linears(model, Int8Linear)
    models = on_both(model)
    settings = {"max_new_tokens": NEW_TOKENS, "min_new_tokens": NEW_TOKENS, "pad_token_id": 0}

    def run(device: str, prompt: Tensor) -> None:
        models[device].generate(prompt.to(device), use_cache=True, **settings).cpu()

    for label, length in (("first call", 16), ("second call", 23), ("third call", 41)):
        prompt = torch.randint(1, 49152, (1, length))
        report(
            f"generate {precision}, {label}", {d: timed(partial(run, d, prompt)) for d in DEVICES}
        )


def fine_tune(with_adapters: bool) -> None:
    model, tokens = bert(8, 128, 6, dropout=0.1)
    if with_adapters:
        replace_linears(model.requires_grad_(False), Adapted, "query", "value")
    models = on_both(model.train())
    optimizers = {
        device: torch.optim.AdamW(
            [p for p in models[device].parameters() if p.requires_grad],
            fused=device == "cpu" or None,
        )
        for device in DEVICES
    }

    def step(device: str) -> None:
        optimizers[device].zero_grad()
        for batch in tokens.chunk(2 if with_adapters else 1):
            loss = (models[device](batch.to(device)) - 1).square().mean()
            loss.backward()
        nn.utils.clip_grad_norm_(models[device].parameters(), 1)
        optimizers[device].step()
        loss.item()

    turns = [{d: timed(partial(step, d)) for d in DEVICES} for _ in range(8)][3:]
    label = "fine-tune, LoRA and accumulation" if with_adapters else "fine-tune, dropout"
    report(label, {d: statistics.median(turn[d] for turn in turns) for d in DEVICES})


@torch.no_grad()
def changing_shapes() -> None:
    models = on_both(bert(1, 1, 6)[0].eval())
    shapes = random.Random(0).sample([(b, n) for b in range(1, 9) for n in range(8, 129)], 200)
    totals = dict.fromkeys(DEVICES, 0.0)

    def run(device: str, tokens: Tensor) -> None:
        models[device](tokens.to(device)).cpu()

    for shape in shapes:
        tokens = torch.randint(30000, shape)
        for device in DEVICES:
            totals[device] += timed(partial(run, device, tokens))
    report("200 shapes, each once", totals)


JOBS: dict[str, Callable[[], None]] = {
    **{f"generate-{p}": partial(generate, p) for p in ("float32", "bfloat16", "int8")},
    "fine-tune": partial(fine_tune, False),
    "lora": partial(fine_tune, True),
    "shapes": changing_shapes,
}


def run_job(name: str) -> None:
    torch.manual_seed(0)
    JOBS[name]()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help=f"among {', '.join(JOBS)}")
    names = parser.parse_args().jobs or list(JOBS)
    if unknown := set(names) - set(JOBS):
        parser.error(f"unknown: {', '.join(unknown)}")
    print(
        f"{'seconds':36}{'eager':>9}{'wick':>9}{'ratio':>8}{'programs':>10}{'kernels':>9}{'aten':>7}",
        flush=True,
    )
    for name in names:
        run_in_new_process(run_job, name)


if __name__ == "__main__":
    main()
