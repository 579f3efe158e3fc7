"""Published models give eager's embeddings, tokens and labels. They come from the model hub."""

import copy

import pytest
import skimage.data
import torch
import torchvision
import transformers
from sentence_transformers import SentenceTransformer
from torch.utils._pytree import tree_map_only

import torch_wick
from report import distance

SENTENCES = [
    "The wick draws the wax up to the flame.",
    "Compilers turn programs into other, faster programs.",
]


@torch.no_grad()
def on_both(model, run, inputs):
    """The device's result, and eager's."""
    results = []
    torch_wick.reset_metrics()
    for device in ("wick", "cpu"):
        torch.manual_seed(0)
        moved = {name: tensor.to(device) for name, tensor in inputs.items()}
        result = run(copy.deepcopy(model).eval().to(device), moved)
        results.append(tree_map_only(torch.Tensor, torch.Tensor.cpu, result))
    assert torch_wick.metrics()["kernel_launches"] > 0
    return results


def tokens(name, text):
    return transformers.AutoTokenizer.from_pretrained(name)(
        text, return_tensors="pt", padding=isinstance(text, list)
    )


def assert_same_tokens(model, inputs, **settings):
    got, want = on_both(model, lambda m, x: m.generate(**x, max_new_tokens=16, **settings), inputs)
    assert got.tolist() == want.tolist()


def photograph():
    return torch.from_numpy(skimage.data.chelsea()).permute(2, 0, 1)


def test_sentence_embeddings():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    assert distance(*on_both(model, lambda m, x: m(**x)[0], tokens(name, SENTENCES))) < 1e-4


@pytest.mark.parametrize(
    "settings", [{}, {"do_sample": True, "top_p": 0.9}, {"num_beams": 3}], ids=str
)
def test_text_generation(settings):
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    assert_same_tokens(model, tokens(name, SENTENCES[0]), **settings)


def test_sentence_transformers():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    torch_wick.reset_metrics()
    got, want = (
        torch.from_numpy(SentenceTransformer(name, device=device).encode(SENTENCES))
        for device in ("wick", "cpu")
    )
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert distance(got, want) < 1e-4


def test_generation_pipeline():
    torch_wick.reset_metrics()
    got, want = (
        transformers.pipeline("text-generation", "distilbert/distilgpt2", device=device)(
            SENTENCES[0], max_new_tokens=12, do_sample=False
        )
        for device in ("wick", "cpu")
    )
    assert torch_wick.metrics()["kernel_launches"] > 0
    assert got == want


def test_translation():
    name = "google-t5/t5-small"
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)
    assert_same_tokens(
        model, tokens(name, [f"translate English to German: {s}" for s in SENTENCES])
    )


def test_image_labels():
    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name)
    pixels = transformers.AutoImageProcessor.from_pretrained(name)(
        photograph(), return_tensors="pt"
    )
    got, want = on_both(model, lambda m, x: m(**x).logits, pixels)
    assert got.topk(5).indices.tolist() == want.topk(5).indices.tolist()


def test_transcription_of_a_tone():
    name = "openai/whisper-tiny"
    model = transformers.AutoModelForSpeechSeq2Seq.from_pretrained(name)
    tone = torch.sin(torch.arange(32000) ** 1.2 / 30).numpy()
    extractor = transformers.AutoFeatureExtractor.from_pretrained(name)
    assert_same_tokens(model, extractor(tone, sampling_rate=16000, return_tensors="pt"))


def test_mixture_of_experts():
    torch.manual_seed(0)
    config = transformers.MixtralConfig(
        vocab_size=300,
        hidden_size=64,
        intermediate_size=96,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
    )
    assert_same_tokens(
        transformers.MixtralForCausalLM(config), {"input_ids": torch.randint(3, 300, (2, 12))}
    )


def test_detector():
    torch.manual_seed(0)
    model = torchvision.models.detection.fasterrcnn_mobilenet_v3_large_320_fpn(
        weights_backbone=None, num_classes=4
    )
    image = photograph() / 255
    # Fresh running statistics would fade the features until all scores tie.
    with torch.no_grad():
        for _ in range(20):
            model.backbone.train()(image.expand(2, -1, -1, -1))
    got, want = on_both(model, lambda m, x: m([x["image"]])[0], {"image": image})
    assert got["labels"][:5].tolist() == want["labels"][:5].tolist() != []
    assert distance(got["boxes"][:5], want["boxes"][:5]) < 1e-3
