"""Writes random 4-bit weights in the shape of Qwen3-30B-A3B, in mlx-lm's layout, with a tiny tokenizer.

The embeddings outweigh what the layers add, so activations stay finite and each token picks experts of its own.
"""

import json
import math
import os
import shutil
import sys
from pathlib import Path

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

# A tensor's shape, and its one bfloat16 value, or None for random codes.
Plan = dict[str, tuple[tuple[int, ...], float | None]]


def matrix(name: str, *shape: int, scale: float = 2**-10) -> Plan:
    *rows, inputs = shape
    groups = (*rows, inputs // GROUP)
    return {
        f"{name}.weight": ((*rows, inputs // 8), None),
        f"{name}.scales": (groups, scale),
        f"{name}.biases": (groups, -7.5 * scale),
    }


def plan() -> Plan:
    tensors = matrix("model.embed_tokens", VOCAB, WIDTH, scale=0.25) | matrix("lm_head", VOCAB, WIDTH)
    tensors["model.norm.weight"] = ((WIDTH,), 1.0)
    for index in range(LAYERS):
        layer = f"model.layers.{index}"
        for name in ("input_layernorm", "post_attention_layernorm"):
            tensors[f"{layer}.{name}.weight"] = ((WIDTH,), 1.0)
        for name in ("q_norm", "k_norm"):
            tensors[f"{layer}.self_attn.{name}.weight"] = ((HEAD,), 1.0)
        for name, heads in (("q", HEADS), ("k", KV_HEADS), ("v", KV_HEADS)):
            tensors |= matrix(f"{layer}.self_attn.{name}_proj", heads * HEAD, WIDTH)
        tensors |= matrix(f"{layer}.self_attn.o_proj", WIDTH, HEADS * HEAD)
        tensors |= matrix(f"{layer}.mlp.gate", EXPERTS, WIDTH)
        for name in ("gate", "up"):
            tensors |= matrix(f"{layer}.mlp.switch_mlp.{name}_proj", EXPERTS, EXPERT_WIDTH, WIDTH)
        tensors |= matrix(f"{layer}.mlp.switch_mlp.down_proj", EXPERTS, WIDTH, EXPERT_WIDTH)
    return tensors


def header(tensors: Plan) -> bytes:
    entries, end = {}, 0
    for name, (shape, value) in tensors.items():
        dtype, width = ("U32", 4) if value is None else ("BF16", 2)
        start, end = end, end + width * math.prod(shape)
        entries[name] = {"dtype": dtype, "shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text


def main(folder: Path) -> None:
    shutil.copytree(Path(__file__).parents[2] / "test/fixtures/models/tokenizer", folder)
    (folder / "config.json").write_text(json.dumps(CONFIG, indent=2))
    tensors = plan()
    random = np.random.default_rng(0)
    # Each matrix is a slice of this, which costs far less than drawing 17 GB.
    noise = random.integers(2**32, size=2**26, dtype=np.uint32)
    with open(folder / "model.safetensors", "wb") as file:
        file.write(header(tensors))
        for shape, value in tensors.values():
            count = math.prod(shape)
            if value is None:
                start = random.integers(len(noise) - count)
                file.write(noise[start : start + count])
            else:
                file.write(np.full(count, np.float32(value).view(np.uint32) >> 16, np.uint16))
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
