#!/usr/bin/env python3
"""Text generation beside llama.cpp, in tokens a second, for each weight format.

The model has SmolLM2-135M's shape and seeded weights. PyTorch's engines run the
unmodified `generate()` of transformers, quantized by torchao. wick is the device,
and wick-compile is the backend with a static cache, which keeps Python out of the layers.

prompt  one pass over 512 tokens, up to the first new token
decode  64 further tokens after a prompt of 16

Needs llama-bench and llama-quantize on PATH, as bench/build-llama-cpp makes
them. llama.cpp's figures leave out sampling.
"""

import argparse
import copy
import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from workloads import llama

PROMPT, SHORT_PROMPT, DECODE = 512, 16, 64
VOCABULARY = 49152
GGUF_TYPES = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0", "int4": "Q4_0"}
GGUF_NAMES = {
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
}

Turn = Callable[[], tuple[float, float]]


def in_format(model: Any, weights: str) -> Any:
    """Both integer formats also round activations to 8 bits, as llama.cpp's do."""
    model = copy.deepcopy(model)
    if weights in ("float32", "bfloat16"):
        return model.to(getattr(torch, weights))
    from torchao import quantization as ao

    model.lm_head.weight = torch.nn.Parameter(model.lm_head.weight.detach().clone())
    if weights == "int8":
        config = ao.Int8DynamicActivationInt8WeightConfig(set_inductor_config=False)
    else:
        config = ao.Int8DynamicActivationIntxWeightConfig(torch.int4, ao.PerGroup(32))  # type: ignore[attr-defined]
    ao.quantize_(model, config)
    return model


def pytorch(model: Any, engine: str) -> Turn:
    device = "wick" if engine == "wick" else "cpu"
    model = model.to(device)
    if engine == "wick-compile":
        model.generation_config.cache_implementation = "static"
        model.forward = torch.compile(model.forward, backend="wick", options={"freeze": True})

    def seconds(length: int, new: int) -> float:
        prompt = torch.randint(1, VOCABULARY, (1, length)).to(device)
        start = time.perf_counter()
        model.generate(
            prompt, max_new_tokens=new, min_new_tokens=new, use_cache=True, pad_token_id=0
        ).cpu()
        return time.perf_counter() - start

    for sizes in (PROMPT, 1), (SHORT_PROMPT, DECODE + 1), (SHORT_PROMPT, 1), (PROMPT, 1):
        seconds(*sizes)  # compiles
    return lambda: (
        PROMPT / seconds(PROMPT, 1),
        DECODE / (seconds(SHORT_PROMPT, DECODE + 1) - seconds(SHORT_PROMPT, 1)),
    )


def write_gguf(model: Any, path: Path) -> None:
    import gguf

    config, out = model.config, gguf.GGUFWriter(path, "llama")
    out.add_context_length(config.max_position_embeddings)
    out.add_embedding_length(config.hidden_size)
    out.add_block_count(config.num_hidden_layers)
    out.add_feed_forward_length(config.intermediate_size)
    out.add_head_count(config.num_attention_heads)
    out.add_head_count_kv(config.num_key_value_heads)
    out.add_layer_norm_rms_eps(config.rms_norm_eps)
    out.add_vocab_size(config.vocab_size)
    out.add_tokenizer_model("no_vocab")
    out.add_tensor("token_embd.weight", model.model.embed_tokens.weight.detach().numpy())
    out.add_tensor("output_norm.weight", model.model.norm.weight.detach().numpy())
    for number, layer in enumerate(model.model.layers):
        for ours, theirs in GGUF_NAMES.items():
            out.add_tensor(
                f"blk.{number}.{theirs}.weight", layer.get_submodule(ours).weight.detach().numpy()
            )
    out.write_header_to_file()
    out.write_kv_data_to_file()
    out.write_tensors_to_file()
    out.close()


def llama_cpp(model: Any, weights: str, scratch: Path) -> Turn:
    plain, packed = scratch / "plain.gguf", scratch / "packed.gguf"
    if not plain.exists():
        write_gguf(model, plain)
    subprocess.run(
        ["llama-quantize", "--pure", plain, packed, GGUF_TYPES[weights]],
        check=True,
        capture_output=True,
    )
    sizes = ["-p", PROMPT, "-n", DECODE, "-t", torch.get_num_threads(), "-r", 1]

    def turn() -> tuple[float, float]:
        command = ["llama-bench", "-m", str(packed), "-o", "json", "-fa", "0,1", *map(str, sizes)]
        rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
        prompt, decode = (
            max(row["avg_ts"] for row in rows if row[key]) for key in ("n_prompt", "n_gen")
        )
        return prompt, decode

    return turn


def race(weights: str, engines: list[str], rounds: int) -> dict[str, list[float]]:
    """Gives each engine's median prompt and decode rates."""
    import torch_wick  # noqa: F401

    torch.manual_seed(0)
    model = llama(1, 1, 30, VOCABULARY)[0].get_submodule("inner").eval()
    with tempfile.TemporaryDirectory() as scratch:
        turns = {
            engine: llama_cpp(model, weights, Path(scratch))
            if engine == "llama.cpp"
            else pytorch(in_format(model, weights), engine)
            for engine in engines
        }
        rates = [{engine: turn() for engine, turn in turns.items()} for _ in range(rounds)]
    return {
        engine: [statistics.median(r[engine][i] for r in rates) for i in (0, 1)]
        for engine in engines
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("formats", nargs="*", help=f"of {', '.join(GGUF_TYPES)}; default: all")
    parser.add_argument("--engines", default="eager,llama.cpp,wick,wick-compile")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"{'weights':9} {'engine':10} {'prompt':>7} {'decode':>7}")
    for weights in args.formats or GGUF_TYPES:
        for engine, (prompt, decode) in race(weights, args.engines.split(","), args.rounds).items():
            print(f"{weights:9} {engine:10} {prompt:7.0f} {decode:7.1f}", flush=True)


if __name__ == "__main__":
    main()
