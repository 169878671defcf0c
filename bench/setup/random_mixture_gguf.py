"""Writes the mixture of random_qwen3.py for llama.cpp: the same shape and sizes of weights, in Q4_0, with no tokenizer."""

import math
import sys

import gguf
import numpy as np
from random_qwen3 import CONFIG, EXPERT_WIDTH, EXPERTS, HEAD, HEADS, KV_HEADS, LAYERS, VOCAB, WIDTH

BLOCK, BLOCK_BYTES = 32, 18
SCALE = 2**-10

# A tensor's shape, and the scale of its codes, or None for float32.
Plan = dict[str, tuple[tuple[int, ...], float | None]]


def plan() -> Plan:
    tensors: Plan = {
        "token_embd": ((VOCAB, WIDTH), 0.25),
        "output": ((VOCAB, WIDTH), SCALE),
        "output_norm": ((WIDTH,), None),
    }
    layer: Plan = {
        **{name: ((WIDTH,), None) for name in ("attn_norm", "ffn_norm")},
        **{name: ((HEAD,), None) for name in ("attn_q_norm", "attn_k_norm")},
        "attn_q": ((HEADS * HEAD, WIDTH), SCALE),
        **{name: ((KV_HEADS * HEAD, WIDTH), SCALE) for name in ("attn_k", "attn_v")},
        "attn_output": ((WIDTH, HEADS * HEAD), SCALE),
        "ffn_gate_inp": ((EXPERTS, WIDTH), SCALE),
        **{name: ((EXPERTS, EXPERT_WIDTH, WIDTH), SCALE) for name in ("ffn_gate_exps", "ffn_up_exps")},
        "ffn_down_exps": ((EXPERTS, WIDTH, EXPERT_WIDTH), SCALE),
    }
    return tensors | {f"blk.{index}.{name}": value for index in range(LAYERS) for name, value in layer.items()}


def describe(writer: gguf.GGUFWriter) -> None:
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(VOCAB)
    writer.add_context_length(CONFIG["max_position_embeddings"])
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(LAYERS)
    writer.add_feed_forward_length(CONFIG["intermediate_size"])
    writer.add_expert_feed_forward_length(EXPERT_WIDTH)
    writer.add_expert_count(EXPERTS)
    writer.add_expert_used_count(CONFIG["num_experts_per_tok"])
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_key_length(HEAD)
    writer.add_value_length(HEAD)
    writer.add_layer_norm_rms_eps(CONFIG["rms_norm_eps"])


def main(path: str) -> None:
    writer = gguf.GGUFWriter(path, "qwen3moe")
    describe(writer)
    tensors = plan()
    for name, (shape, scale) in tensors.items():
        count = math.prod(shape)
        if scale is None:
            writer.add_tensor_info(f"{name}.weight", shape, np.dtype(np.float32), 4 * count)
        else:
            stored = (*shape[:-1], shape[-1] // BLOCK * BLOCK_BYTES)
            kind = gguf.GGMLQuantizationType.Q4_0
            writer.add_tensor_info(f"{name}.weight", stored, np.dtype(np.uint8), math.prod(stored), kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()

    random = np.random.default_rng(0)
    noise = random.integers(256, size=(2**24, BLOCK_BYTES), dtype=np.uint8)
    # Codes stand for -8 to 7, so scales of both signs keep the mean at zero.
    signs = random.choice(np.array([-1, 1], np.float16), (len(noise), 1))
    last = None
    for shape, scale in tensors.values():
        if scale is None:
            writer.write_tensor_data(np.ones(shape, np.float32))
            continue
        if scale != last:
            noise[:, :2] = (signs * np.float16(last := scale)).view(np.uint8)
        blocks = math.prod(shape) // BLOCK
        start = random.integers(len(noise) - blocks)
        writer.write_tensor_data(noise[start : start + blocks])
    writer.close()


if __name__ == "__main__":
    main(sys.argv[1])
