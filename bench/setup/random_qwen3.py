"""Writes random weights in the shape of a Qwen3 model, in mlx-lm's layout, with a tiny tokenizer.

The embeddings outweigh what the layers add, so activations stay finite and each token picks experts of its own.
"""

import json
import math
import shutil
import sys
from pathlib import Path
from typing import Any

import numpy as np

VOCAB, WIDTH, LAYERS, EXPERTS, EXPERT_WIDTH, HEADS, KV_HEADS, HEAD = 151_936, 2048, 48, 128, 768, 32, 4, 128
GROUP = 64
CONFIG = {
    "model_type": "qwen3_moe",
    "vocab_size": VOCAB,
    "hidden_size": WIDTH,
    "intermediate_size": 6144,
    "num_hidden_layers": LAYERS,
    "num_experts": EXPERTS,
    "num_experts_per_tok": 8,
    "moe_intermediate_size": EXPERT_WIDTH,
    "norm_topk_prob": True,
    "decoder_sparse_step": 1,
    "mlp_only_layers": [],
    "num_attention_heads": HEADS,
    "num_key_value_heads": KV_HEADS,
    "head_dim": HEAD,
    "max_position_embeddings": 40_960,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1e6,
    "tie_word_embeddings": False,
    "quantization": {"group_size": GROUP, "bits": 4},
}
DENSE = {key: value for key, value in CONFIG.items() if "expert" not in key and "moe" not in key} | {
    "model_type": "qwen3",
    "hidden_size": 4096,
    "intermediate_size": 12_288,
    "num_hidden_layers": 36,
    "num_key_value_heads": 8,
}
MODELS: dict[str, dict[str, Any]] = {
    "30B-A3B 4-bit": CONFIG,
    "8B 4-bit": DENSE,
    "8B bf16": {key: value for key, value in DENSE.items() if key != "quantization"},
}

# A tensor's shape; and its one bfloat16 value, or "codes", "small" or "large" for random ones.
Plan = dict[str, tuple[tuple[int, ...], float | str]]


def plan(config: dict[str, Any]) -> Plan:
    def matrix(name: str, *shape: int, large: bool = False) -> Plan:
        if "quantization" not in config:
            return {f"{name}.weight": (shape, "large" if large else "small")}
        *rows, inputs = shape
        groups, scale = (*rows, inputs // GROUP), 0.25 if large else 2**-10
        return {
            f"{name}.weight": ((*rows, inputs // 8), "codes"),
            f"{name}.scales": (groups, scale),
            f"{name}.biases": (groups, -7.5 * scale),
        }

    width, kv_heads = config["hidden_size"], config["num_key_value_heads"]
    tensors = matrix("model.embed_tokens", VOCAB, width, large=True) | matrix("lm_head", VOCAB, width)
    tensors["model.norm.weight"] = ((width,), 1.0)
    for index in range(config["num_hidden_layers"]):
        layer = f"model.layers.{index}"
        for name in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"{layer}.{name}.weight"] = ((width,), 1.0)
        for name in ("q_norm", "k_norm"):
            tensors[f"{layer}.self_attn.{name}.weight"] = ((HEAD,), 1.0)
        for name, heads in (("q", HEADS), ("k", kv_heads), ("v", kv_heads)):
            tensors |= matrix(f"{layer}.self_attn.{name}_proj", heads * HEAD, width)
        tensors |= matrix(f"{layer}.self_attn.o_proj", width, HEADS * HEAD)
        mlp, stack, inner = f"{layer}.mlp", [], config["intermediate_size"]
        if "num_experts" in config:
            tensors |= matrix(f"{mlp}.gate", EXPERTS, width)
            mlp, stack, inner = f"{mlp}.switch_mlp", [EXPERTS], EXPERT_WIDTH
        for name in ("gate", "up"):
            tensors |= matrix(f"{mlp}.{name}_proj", *stack, inner, width)
        tensors |= matrix(f"{mlp}.down_proj", *stack, width, inner)
    return tensors


def header(tensors: Plan) -> bytes:
    entries, end = {}, 0
    for name, (shape, value) in tensors.items():
        dtype, width = ("U32", 4) if value == "codes" else ("BF16", 2)
        start, end = end, end + width * math.prod(shape)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def bfloat16(values: np.ndarray) -> np.ndarray:
    return (values.astype(np.float32).view(np.uint32) >> 16).astype(np.uint16)


def main(config: dict[str, Any], folder: Path) -> None:
    shutil.copytree(Path(__file__).parents[2] / "test/fixtures/models/tokenizer", folder)
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tensors = plan(config)
    random = np.random.default_rng(0)
    # Each matrix is slices of these, which costs far less than drawing 17 GB.
    normal = random.standard_normal(2**25, dtype=np.float32)
    codes = random.integers(2**32, size=2**25, dtype=np.uint32)
    noise = {"codes": codes, "large": bfloat16(normal), "small": bfloat16(normal * 2**-8)}
    with open(folder / "model.safetensors", "wb") as file:
        file.write(header(tensors))
        for shape, value in tensors.values():
            count = math.prod(shape)
            if isinstance(value, float):
                file.write(np.full(count, bfloat16(np.array([value]))[0]))
                continue
            for done in range(0, count, 2**24):
                file.write(noise[value][random.integers(2**24) :][: min(2**24, count - done)])


if __name__ == "__main__":
    main(MODELS[sys.argv[1]], Path(sys.argv[2]))
