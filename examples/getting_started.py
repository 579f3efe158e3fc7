"""Takes a pretrained ResNet-50 to the device, and times it beside eager PyTorch."""

import copy
import statistics
import time

import timm
import torch

import torch_wick

eager = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
model = copy.deepcopy(eager).to("wick")


def seconds(network: torch.nn.Module, device: str) -> float:
    images = torch.randn(4, 3, 224, 224)
    start = time.perf_counter()
    network(images.to(device)).cpu()  # Nothing runs until the result is read.
    return time.perf_counter() - start


with torch.inference_mode():
    print(f"first call: {seconds(model, 'wick'):.2f} s")
    # They take turns, so that a busy machine slows both alike.
    turns = [(seconds(eager, "cpu"), seconds(model, "wick")) for _ in range(15)]
    before, after = (statistics.median(times) for times in zip(*turns, strict=True))
    print(f"eager {before * 1e3:.0f} ms, wick {after * 1e3:.0f} ms: {before / after:.1f}x")

    images = torch.randn(4, 3, 224, 224)
    with torch_wick.explain() as report:
        scores = model(images.to("wick")).cpu()
    print(f"largest difference: {(scores - eager(images)).abs().max():.0e}")
    print(report)
