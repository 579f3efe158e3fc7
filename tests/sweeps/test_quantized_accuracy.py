"""Quantized published models are as good on the device as in eager. `-s` shows the figures."""

import copy
import inspect
import textwrap

import pytest
import skimage.data
import timm
import torch
import torch.nn.functional as F
import transformers
from PIL import Image

import torch_wick

pytestmark = pytest.mark.filterwarnings("ignore:wick. quantize left")
# English that every machine has.
TEXT = " ".join(" ".join(map(inspect.getdoc, (textwrap.TextWrapper, copy, inspect))).split())


@torch.no_grad()
def in_three_ways(model, quantized, inputs):
    """In float32, quantized in eager, and quantized on the device."""
    with torch_wick.options(compile="always"):
        torch_wick.reset_metrics()
        placed = copy.deepcopy(quantized).to("wick")
        results = model(inputs), quantized(inputs), placed(inputs.to("wick"))
        results = [(each if isinstance(each, torch.Tensor) else each[0]).cpu() for each in results]
    counts = torch_wick.metrics()
    assert counts["kernel_launches"] > 0
    assert not counts["library_calls"] | counts["fallbacks"]
    return results


def test_resnet50_names_the_same_classes():
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))

    def batch(*photographs):
        return torch.stack(
            [transform(Image.fromarray(each).convert("RGB")) for each in photographs]
        )

    data = skimage.data
    examples = batch(data.astronaut(), data.rocket(), data.camera(), data.coins(), data.grass())
    photographs = batch(data.chelsea(), data.coffee(), data.stereo_motorcycle()[0])
    results = in_three_ways(model, torch_wick.quantize(model, "int8", [examples]), photographs)
    exact, eager, ours = (each.argmax(1).tolist() for each in results)
    print("classes:", exact, eager, ours)
    assert ours == eager


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_minilm_stays_as_near(weights):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name).eval()
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    results = in_three_ways(
        model, torch_wick.quantize(model, weights), tokens[0, :512].view(16, 32)
    )
    exact, *others = (each.mean(1) for each in results)
    eager, ours = (F.cosine_similarity(each, exact).mean().item() for each in others)
    print(f"cosines in {weights}: {eager:.4f} {ours:.4f}")
    assert 1 - ours < 1.1 * (1 - eager)


@pytest.mark.parametrize("weights", ["int8", "int4"])
def test_smollm2_is_no_more_perplexed(weights):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).eval()
    model.config.use_cache = False
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    tokens = tokens[:, :1024]
    results = in_three_ways(model, torch_wick.quantize(model, weights), tokens)
    exact, eager, ours = (F.cross_entropy(x[0, :-1], tokens[0, 1:]).exp().item() for x in results)
    print(f"perplexities in {weights}: {exact:.2f} {eager:.2f} {ours:.2f}")
    assert ours < 1.03 * eager
