"""Pretrained models give eager's answers from their files."""

import itertools

import pytest
import skimage.data
import timm
import torch
import transformers
from PIL import Image
from torch.export import Dim
from transformers.integrations.executorch import TorchExportableModuleWithStaticCache

import torch_wick
from report import distance

TEXT = "The wick draws the wax up to the flame, where it burns. A candle therefore"


@pytest.fixture
def exported(tmp_path):
    def export(model, *args, **settings):
        torch_wick.export(model, args, tmp_path / "model.wick", **settings)
        return torch_wick.load(tmp_path / "model.wick")

    with torch.no_grad():
        yield export


def test_resnet50(exported):
    model = timm.create_model("resnet50.a1_in1k", pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    cat, cup = (
        prepare(Image.fromarray(x()))[None] for x in (skimage.data.chelsea, skimage.data.coffee)
    )
    assert distance(exported(model, cat)(cup), model(cup)) < 1e-4


def test_minilm_at_any_batch_and_length(exported):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model, tokenizer = (
        transformers.AutoModel.from_pretrained(name),
        transformers.AutoTokenizer.from_pretrained(name),
    )

    def batch(sentences, words):
        texts = [
            " ".join((TEXT.split() * 40)[first : max(words, first + 1)])
            for first in range(sentences)
        ]
        return dict(tokenizer(texts, padding=True, truncation=True, return_tensors="pt"))

    sizes = Dim("batch", min=1, max=64), Dim("length", min=2, max=512)
    loaded = exported(model, kwargs=batch(3, 9), dynamic_shapes=dict.fromkeys(batch(3, 9), sizes))
    for sentences, words in [*itertools.product((1, 2, 5), (1, 13, 90, 600)), (64, 30)]:
        got, want = loaded(**batch(sentences, words)), model(**batch(sentences, words))
        assert type(got) is type(want)
        assert distance(got.last_hidden_state, want.last_hidden_state) < 1e-4
        assert distance(got.pooler_output, want.pooler_output) < 1e-4


def test_smollm2_decodes_eagers_tokens(exported):
    name = "HuggingFaceTB/SmolLM2-135M"
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(TEXT, return_tensors="pt").input_ids
    expected = model.generate(prompt, max_new_tokens=24, do_sample=False)
    model.generation_config.update(use_cache=True, cache_implementation="static")
    length = Dim("length", min=1, max=128)
    loaded = exported(
        TorchExportableModuleWithStaticCache(model, batch_size=1, max_cache_len=256),
        kwargs={"input_ids": prompt[:, :4], "cache_position": torch.arange(4)},
        dynamic_shapes={"input_ids": {1: length}, "cache_position": {0: length}},
    )
    tokens, seen = prompt, 0
    while tokens.shape[1] < expected.shape[1]:
        places = torch.arange(seen, tokens.shape[1])
        logits, seen = loaded(input_ids=tokens[:, seen:], cache_position=places), tokens.shape[1]
        tokens = torch.cat([tokens, logits[:, -1:].argmax(-1)], 1)
    assert tokens.tolist() == expected.tolist()
