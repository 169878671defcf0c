"""Writes test/fixtures/blocks and test/fixtures/models/llama-trellis.

blocks.safetensors holds random blocks of each of GGUF's types, and random rings of the trellis, with their weights:

    <name>          uint8   [blocks, bytes]
    <name>.weights  float32 [blocks, weights]   from the gguf package, or from `trellis_values`

The model's logits are what transformers computes from its decoded weights.
"""

import tempfile
from pathlib import Path

import gguf
import numpy as np
from checkpoint_basics import LLAMA
from checkpoint_case import POSITIONS, Case, Config
from checkpoint_reference import set_up, transformers_forward, transformers_model, write_expected
from checkpoint_weights import seed_of, write_json, write_random_checkpoint
from safetensors.numpy import load_file, save_file

FIXTURES = Path(__file__).resolve().parents[2] / "test/fixtures"
TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_NL IQ4_XS MXFP4".split()
WEIGHTS = 768
RING = 256

# Bits, axis, and whether pairs of rings are interleaved.
TRELLISES = {
    "model.layers.0.mlp.gate_proj": (2, 0, False),
    "model.layers.0.mlp.up_proj": (3, 0, True),
    "model.layers.0.mlp.down_proj": (3, 1, False),
    "model.layers.1.mlp.gate_proj": (4, 0, False),
    "model.layers.1.mlp.up_proj": (3, 0, False),
    "model.layers.1.mlp.down_proj": (4, 1, False),
}


def random_block(random: np.random.Generator, kind: gguf.GGMLQuantizationType) -> np.ndarray:
    """Any bytes whose weights are of a moderate size."""
    while True:
        block = random.integers(256, size=gguf.GGML_QUANT_SIZES[kind][1], dtype=np.uint8)
        with np.errstate(all="ignore"):
            weights = gguf.dequantize(block, kind)
            if 0.5 < weights.std() < 2 and np.abs(weights).max() < 5:
                return block


def trellis_values(rings: np.ndarray) -> np.ndarray:
    """From [..., bytes of a ring] to [..., 256]."""
    stream = np.unpackbits(rings, axis=-1, bitorder="little").astype(np.uint64)
    length = stream.shape[-1]
    starts = (RING - 1 - np.arange(RING)) * (length // RING)
    states = stream[..., (starts[:, None] + np.arange(12)) % length] @ (1 << np.arange(12, dtype=np.uint64))
    mixed = (states * 34038481 + 76625530).astype("<u4")
    sums = np.ascontiguousarray(mixed)[..., None].view(np.uint8).sum(-1, dtype=np.int32)
    return ((sums - 510) / 147.800537109375).astype(np.float32)


def write_blocks() -> None:
    random = np.random.default_rng(seed_of("blocks"))
    tensors = {}
    for name in TYPES:
        kind = gguf.GGMLQuantizationType[name]
        blocks = np.stack([random_block(random, kind) for _ in range(WEIGHTS // gguf.GGML_QUANT_SIZES[kind][0])])
        tensors |= {name: blocks, f"{name}.weights": gguf.dequantize(blocks, kind)}
    for bits in (2, 3, 4):
        rings = random.integers(256, size=(WEIGHTS // RING, RING * bits // 8), dtype=np.uint8)
        tensors |= {f"trellis{bits}": rings, f"trellis{bits}.weights": trellis_values(rings)}
    (FIXTURES / "blocks").mkdir(exist_ok=True)
    save_file(tensors, FIXTURES / "blocks/blocks.safetensors")


def write_trellis_model(folder: Path) -> None:
    config = LLAMA | {"torch_dtype": "float16", "rope_theta": 1e4, "tie_word_embeddings": True}
    config |= {"hidden_size": 32, "intermediate_size": 1024, "num_attention_heads": 2, "num_key_value_heads": 1}
    random = np.random.default_rng(seed_of(folder.name))
    quantization: Config = {"bits": 4, "group_size": 32, "mode": "affine"}
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "model.safetensors"
        write_random_checkpoint(file.parent, folder.name, Case(config))
        stored = load_file(file)
        decoded = {name: values.astype(np.float32) for name, values in stored.items()}
        for module, (bits, axis, interleaved) in TRELLISES.items():
            outputs, inputs = stored[f"{module}.weight"].shape
            rows, columns = (outputs, inputs) if axis else (inputs, outputs)
            rings = random.integers(256, size=(rows, columns // RING, RING * bits // 8), dtype=np.uint8)
            scales = (random.uniform(0.5, 1.5, rows) / inputs**0.5).astype(np.float16)
            weights = trellis_values(rings).reshape(rows, columns) * scales[:, None]
            decoded[f"{module}.weight"] = np.ascontiguousarray(weights if axis else weights.T)
            words = rings.reshape(rows, -1).view("<u4")
            if interleaved:
                words = np.ascontiguousarray(words.reshape(rows, -1, 48).transpose(1, 0, 2))
            stored |= {f"{module}.weight": words, f"{module}.scales": scales}
            trellis = {"L": 12, "code": "1mad", "axis": axis}
            quantization[module] = {"bits": bits, "group_size": RING, "mode": "trellis", "trellis": trellis}
        save_file(decoded, file, {"format": "pt"})
        model = transformers_model(file.parent, config)
    write_json(folder / "config.json", config | {"quantization": quantization})
    save_file(stored, folder / "model.safetensors")
    write_expected(folder, transformers_forward(model), POSITIONS)


if __name__ == "__main__":
    set_up()
    write_blocks()
    write_trellis_model(FIXTURES / "models/llama-trellis")
