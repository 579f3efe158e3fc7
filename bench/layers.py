#!/usr/bin/env python3
"""Times each distinct convolution of ten timm architectures beside oneDNN, at batch 1.

Both get channels-last tensors and weights that were packed beforehand. The share of the peak
counts the direct arithmetic, so Winograd can pass 100%.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import timm
import torch
from torch import Tensor, nn

import torch_wick
from peak import measured_peak

ARCHITECTURES = (
    *("resnet50", "resnet18", "mobilenetv3_large_100", "inception_v3", "convnext_tiny"),
    *("vgg11", "efficientnet_b0", "regnety_004", "resnext50_32x4d", "xception41"),
)
SECONDS_PER_LAYER = 0.04

Held = TypeVar("Held")


@dataclass(frozen=True)
class Layer:
    input: tuple[int, ...]
    weight: tuple[int, ...]
    stride: tuple[int, ...]
    padding: tuple[int, ...]
    dilation: tuple[int, ...]
    groups: int


def layers_of(name: str) -> list[Layer]:
    found: dict[Layer, None] = {}

    def note(conv: nn.Conv2d, inputs: tuple[Tensor]) -> None:
        assert not isinstance(conv.padding, str)
        shapes = tuple(inputs[0].shape), tuple(conv.weight.shape)
        found[Layer(*shapes, conv.stride, conv.padding, conv.dilation, conv.groups)] = None

    model = timm.create_model(name).eval()
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.register_forward_pre_hook(note)
    size: Any = timm.get_pretrained_cfg_value(name, "input_size")
    model(torch.zeros(1, *size))
    return list(found)


def race(*engines: Callable[[], object]) -> list[float]:
    times: list[list[float]] = [[] for _ in engines]
    while len(times[0]) < 6 or sum(times[0][1:]) + sum(times[-1][1:]) < SECONDS_PER_LAYER:
        for engine, taken in zip(engines, times, strict=True):
            start = time.perf_counter()
            engine()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken[1:]) for taken in times]


def synced(result: Held) -> Held:
    torch_wick.sync()
    return result


def time_layer(layer: Layer) -> tuple[float, float, int]:
    """oneDNN's seconds, wick's, and the layer's arithmetic."""
    x = torch.randn(layer.input).contiguous(memory_format=torch.channels_last)
    weight = torch.randn(layer.weight)
    geometry = (layer.padding, layer.stride, layer.dilation, layer.groups)
    packed = torch.ops.mkldnn._reorder_convolution_weight(weight, *geometry, layer.input)
    ours = x.to("wick"), weight.to("wick")

    def generated() -> Tensor:
        return synced(torch.conv2d(*ours, None, layer.stride, layer.padding, *geometry[2:]))

    def library() -> object:
        return torch.ops.mkldnn._convolution_pointwise(x, packed, None, *geometry, "none", [], None)

    theirs, mine = race(library, generated)
    return theirs, mine, 2 * generated().numel() * weight[0].numel()


@torch.no_grad()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("architectures", nargs="*", default=ARCHITECTURES)
    parser.add_argument("--each", action="store_true", help="print every layer")
    options = parser.parse_args()
    torch_wick.set_options(compile="always")
    peak = measured_peak()
    print(f"measured peak {peak / 1e9:.0f} GFLOP/s")
    for name in options.architectures:
        rows = {layer: time_layer(layer) for layer in layers_of(name)}
        for layer, (theirs, ours, work) in rows.items() if options.each else ():
            print(f"  {ours * 1e6:8.0f} µs {theirs / ours:5.2f}x {work / ours / peak:5.0%} {layer}")
        theirs, ours, work = map(sum, zip(*rows.values(), strict=True))
        worst = min(row[0] / row[1] for row in rows.values())
        print(
            f"{name:24}{len(rows):3} layers: {theirs / ours:.2f}x oneDNN, {worst:.2f}x at worst;"
            f" {work / ours / peak:.0%} of peak, oneDNN {work / theirs / peak:.0%}",
            flush=True,
        )


if __name__ == "__main__":
    main()
