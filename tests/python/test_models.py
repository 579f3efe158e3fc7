"""Whole networks, and the examples."""

import copy

import pytest
import timm
import torch
from torch import nn

import classify
import digits
import torch_wick
from oracle import assert_generated
from report import distance
from workloads import WORKLOADS, llama, vision


@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
@torch.no_grad()
def test_resnet_is_all_generated_and_compiles_once(name, always):
    model, images = vision(name, 2, 96)
    moved = copy.deepcopy(model.eval()).to("wick")
    for step in range(3):
        torch_wick.reset_metrics()
        images = images.roll(1, -1)
        assert distance(moved(images.to("wick")).cpu(), model(images)) < 1e-4
        assert_generated()
        counts = torch_wick.metrics()
        assert counts["executions"] == 1
        assert (
            step == 0
            or counts["compiles"] == counts["kernels_compiled"] == counts["recipes_run"] == 0
        )


@torch.no_grad()
def test_norms_are_fused_and_only_the_input_is_transposed(always):
    model = timm.create_model("resnet18").eval().to("wick")
    images = torch.randn(1, 3, 64, 64).to("wick")
    model(images).cpu()
    with torch_wick.profile() as profile:
        model(images).cpu()
    with_products = [kernel for kernel in profile.kernels if kernel.operations > 0]
    assert sum(kernel.calls for kernel in with_products) == 21
    # The last block's norm runs inside the mean that follows it, and all others in an epilogue.
    others = [kernel for kernel in profile.kernels if kernel not in with_products]
    assert sum(k.calls for k in others if "aten::batch_norm" in k.operators) == 1
    copies = [kernel for kernel in others if kernel.name == "copy"]
    # The image is padded, and then perhaps split into phases. Nothing else has 3 channels.
    large = [k for k in copies if k.bytes >= images.nbytes * k.calls]
    assert [(k.calls, 3 in k.extents) for k in large] in ([(1, True)], [(1, True)] * 2)


@pytest.mark.parametrize("name", ["train-mlp", "train-conv3d", "small-llama"])
@pytest.mark.usefixtures("always")
def test_training_is_all_generated(name):
    model, batch = WORKLOADS[name].build() if name in WORKLOADS else llama(2, 40, 1, 300)
    models = {"cpu": model, "wick": copy.deepcopy(model).to("wick")}
    for device, placed in models.items():
        optimizer = torch.optim.SGD(placed.parameters(), lr=1e-2, momentum=0.9)
        for _ in range(3):
            optimizer.zero_grad()
            (placed(batch.to(device)) - 1).square().mean().backward()
            optimizer.step()
    assert_generated()
    got, want = (
        nn.utils.parameters_to_vector(p.grad.cpu() for p in models[d].parameters())
        for d in ("wick", "cpu")
    )
    assert distance(got, want) < 1e-3


def test_the_demo_trains_on_digits():
    assert digits.train_digits(progress=False).passed
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_the_demo_classifies_the_photograph(always):
    try:
        classification = classify.classify_photograph()
    except classify.HubUnreachableError as error:
        pytest.skip(str(error))
    assert classification.passed
    assert_generated()
