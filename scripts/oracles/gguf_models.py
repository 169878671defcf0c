"""Writes test/fixtures/gguf/models: tiny random models as llama.cpp converts them, and what transformers computes.

Each folder holds GGUF files and an expected.safetensors like those of checkpoints.py. The configs are those of
checkpoint_families.py, less what GGUF cannot record. Give the names of the cases to write, or none for all.
"""

import json
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import checkpoint_families as families
import numpy as np
import torch
from checkpoint_basics import GRANITE, TIED, YARN
from checkpoint_case import VOCAB_SIZE, Case, Config, Tensors, without
from checkpoint_reference import set_up, transformers_forward, transformers_model, write_expected
from checkpoint_weights import seed_of, write_json, write_random_checkpoint
from gguf_converter import OUTPUT, ROOT, converter, gguf
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer


@dataclass
class Conversion:
    case: Case
    options: Config = field(default_factory=dict)
    generation: Config | None = None


def with_mtp_block(tensors: Tensors) -> Tensors:
    return tensors | {"mtp.norm.weight": tensors["model.norm.weight"].clone()}


SMALL = families.COMMON | TIED | {"intermediate_size": 32}
LLAMA = families.family("llama", "Llama", SMALL)
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
# llama.cpp derives the size of a head.
SQUARE = without(SMALL, "head_dim") | {"hidden_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
SMALL_GRANITE = GRANITE | SQUARE | {key: GRANITE[key] for key in ("architectures", "model_type")}
EXPERTS: Config = {"num_local_experts": 3, "num_experts_per_tok": 2}
ONE_LAYER: Config = {"num_hidden_layers": 1}
# The scale of attention is not recorded, nor Gemma 3's five sliding layers to one full.
GEMMA_SIZES = {"query_pre_attn_scalar": 16, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
DELTA_SIZES = {"linear_key_head_dim": 16, "linear_value_head_dim": 16, "linear_num_key_heads": 2}
QWEN3_5_SIZES = families.TWO_LAYERS | DELTA_SIZES | TIED | {"linear_num_value_heads": 4, "mtp_num_hidden_layers": 1}
SMALL_EXPERTS: Config = {"moe_intermediate_size": 16, "shared_expert_intermediate_size": 32}
QWEN3_5_LAYOUT: Config = {"saving": families.STACKED, "publish": with_mtp_block}

CASES = {
    "llama": Conversion(
        Case(
            LLAMA
            | {"tie_word_embeddings": False, "attention_bias": True, "mlp_bias": True}
            | {"rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 64}}
        ),
        {"split_max_tensors": 16},
    ),
    "mixtral": Conversion(Case(families.MIXTRAL | TIED | ONE_LAYER | EXPERTS, chooses=True)),
    "qwen2": Conversion(
        Case(families.family("qwen2", "Qwen2", SQUARE) | ONE_LAYER | {"torch_dtype": "float32"}),
        {"file_type": "ALL_F32"},
        {"do_sample": True, "temperature": 0.7, "top_k": 20, "top_p": 0.8, "repetition_penalty": 1.05},
    ),
    "qwen3": Conversion(
        Case(families.family("qwen3", "Qwen3", SMALL) | families.BFLOAT16 | {"rope_scaling": YARN | {"type": "yarn"}}),
        {"file_type": "MOSTLY_BF16"},
    ),
    "qwen3moe": Conversion(Case(families.QWEN3_MOE | TIED | ONE_LAYER | {"mlp_only_layers": []}, chooses=True)),
    "qwen35": Conversion(Case(families.QWEN3_5 | QWEN3_5_SIZES | {"dtype": "float16"}, **QWEN3_5_LAYOUT)),
    "qwen35moe": Conversion(
        Case(families.QWEN3_5_MOE | QWEN3_5_SIZES | SMALL_EXPERTS, chooses=True, **QWEN3_5_LAYOUT), {"fuse_gate_up_exps": True}
    ),
    "gemma": Conversion(Case(families.GEMMA | ONE_LAYER | {"torch_dtype": "float16", "rope_theta": 1e4})),
    "gemma2": Conversion(Case(families.GEMMA2 | GEMMA_SIZES | {"rope_theta": 1e4})),
    "gemma3": Conversion(Case(families.GEMMA3 | GEMMA_SIZES | {"num_hidden_layers": 6, "sliding_window_pattern": 6})),
    "gemma4": Conversion(
        Case(
            families.GEMMA4 | {"num_hidden_layers": 4, "layer_types": [families.SLIDING, families.FULL] * 2},
            gains=families.GEMMA4_GAINS,
        )
    ),
    "gemma4-moe": Conversion(
        Case(
            families.GEMMA4_MOE | {"intermediate_size": 32, "num_experts": 3, "moe_intermediate_size": 16}, gains=families.GEMMA4_GAINS, chooses=True
        )
    ),
    "granite": Conversion(Case(SMALL_GRANITE)),
    "granitemoe": Conversion(
        Case(families.family("granitemoe", "GraniteMoe", SMALL_GRANITE) | ONE_LAYER | EXPERTS, chooses=True)
    ),
    "gpt-oss": Conversion(families.GPT_OSS_MXFP4, {"file_type": "MOSTLY_BF16"}),
}

BLOCKS_CASE = Case(
    LLAMA | {"hidden_size": 256, "head_dim": 32, "num_attention_heads": 2, "num_key_value_heads": 1, "rope_theta": 1e4}
)
# Only rows of 256 weights can have the larger blocks.
BLOCK_TYPES = {
    "embed_tokens": "Q4_K",
    "layers.0.self_attn.q_proj": "Q2_K",
    "layers.0.self_attn.k_proj": "Q3_K",
    "layers.0.self_attn.v_proj": "Q6_K",
    "layers.0.self_attn.o_proj": "Q4_0",
    "layers.0.mlp.gate_proj": "Q5_K",
    "layers.0.mlp.up_proj": "IQ4_XS",
    "layers.0.mlp.down_proj": "Q4_1",
    "layers.1.self_attn.q_proj": "Q5_0",
    "layers.1.self_attn.k_proj": "Q5_1",
    "layers.1.self_attn.v_proj": "Q8_0",
    "layers.1.self_attn.o_proj": "IQ4_NL",
    "layers.1.mlp.gate_proj": "MXFP4",
}


def write_checkpoint(folder: Path, name: str, case: Case) -> None:
    write_random_checkpoint(folder, f"gguf-{name}", case)
    shutil.copytree(ROOT / "test/fixtures/models/tokenizer", folder, dirs_exist_ok=True)
    # Gemma 3's converter drops the rows of the embedding that have no token.
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if case.config["model_type"] in ("gemma3_text", "gemma4_text"):
        tokenizer.add_special_tokens([f"<unused{i}>" for i in range(tokenizer.get_vocab_size(), VOCAB_SIZE)])
    tokenizer.save(str(folder / "tokenizer.json"))


def convert(folder: Path, file: Path, **options: Any) -> None:
    model = converter(folder, file, "gpt-2", **options)
    model.set_vocab = model._set_vocab_gpt2
    model.write()


def write_case(name: str, folder: Path, scratch: Path) -> None:
    conversion = CASES[name]
    case = conversion.case
    write_checkpoint(scratch, name, case)
    if conversion.generation:
        write_json(scratch / "generation_config.json", conversion.generation)
    convert(scratch, folder / f"{name}.gguf", **conversion.options)
    positions = case.positions[1::2]
    write_expected(folder, transformers_forward(transformers_model(scratch, case.config)), positions, case.chooses)


def random_blocks(shape: tuple[int, ...], type_name: str, deviation: float) -> np.ndarray:
    """Random bits, which reach every field of a block, under scales that give the weights this deviation."""
    kind = gguf.GGMLQuantizationType[type_name]
    weights, size = gguf.GGML_QUANT_SIZES[kind]
    random = np.random.default_rng(seed_of(type_name))
    blocks = random.integers(256, size=(shape[0] * shape[1] // weights, size), dtype=np.uint8)
    if type_name == "MXFP4":
        blocks[:, 0] = 127 + round(np.log2(deviation / 3)) + random.integers(-1, 2, size=len(blocks))
        return blocks.reshape(shape[0], -1)
    # Where the float16 scale is, and the ratio of the offset after it that centres the weights.
    at = {"Q2_K": 80, "Q3_K": 108, "Q6_K": 208}.get(type_name, 0)
    offset = {"Q4_1": -7.5, "Q5_1": -15.5, "Q2_K": 1.5, "Q4_K": 7.5, "Q5_K": 15.5}.get(type_name)
    scales = random.uniform(0.7, 1.3, (len(blocks), 1)) * ([1, offset] if offset else [1])
    for _ in range(2):
        blocks[:, at : at + 2 * scales.shape[1]] = scales.astype(np.float16).view(np.uint8)
        scales *= deviation / gguf.dequantize(blocks, kind).std()
    return blocks.reshape(shape[0], -1)


def fields_of(reader: Any) -> Iterator[Any]:
    return (field for field in reader.fields.values() if not field.name.startswith(("GGUF.", "general.architecture")))


def write_blocks(folder: Path, scratch: Path) -> None:
    """Converts a model, and then swaps its matrices for blocks in both the GGUF file and the checkpoint."""
    write_checkpoint(scratch, "blocks", BLOCKS_CASE)
    convert(scratch, scratch / "float.gguf")
    reader = gguf.GGUFReader(scratch / "float.gguf")
    folder.mkdir()
    writer = gguf.GGUFWriter(folder / "blocks.gguf", "llama")
    for entry in fields_of(reader):
        writer.add_key_value(entry.name, entry.contents(), *entry.types)

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    paths = {names.get_name(f"model.{path}") + ".weight": path for path in BLOCK_TYPES}
    weights = {key: value.float() for key, value in load_file(scratch / "model.safetensors").items()}
    for tensor in reader.tensors:
        if not (path := paths.get(tensor.name)):
            writer.add_tensor(tensor.name, tensor.data)
            continue
        key, kind = f"model.{path}.weight", gguf.GGMLQuantizationType[BLOCK_TYPES[path]]
        blocks = random_blocks(weights[key].shape, kind.name, weights[key].std().item())
        writer.add_tensor(tensor.name, blocks, raw_dtype=kind)
        values = torch.tensor(gguf.dequantize(blocks, kind))
        if path.endswith(("q_proj", "k_proj")):
            values = values.reshape(-1, BLOCKS_CASE.config["head_dim"] // 2, 2, values.shape[1]).transpose(1, 2)
        weights[key] = values.reshape(weights[key].shape).contiguous()
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    save_file(weights, scratch / "model.safetensors", {"format": "pt"})
    config = json.loads((scratch / "config.json").read_text())
    write_expected(folder, transformers_forward(transformers_model(scratch, config)), BLOCKS_CASE.positions)


def main(names: list[str]) -> None:
    set_up()
    for name in names or [*CASES, "blocks"]:
        folder = OUTPUT / "models" / name
        shutil.rmtree(folder, ignore_errors=True)
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch) / name
            write_blocks(folder, source) if name == "blocks" else write_case(name, folder, source)


if __name__ == "__main__":
    main(sys.argv[1:])
