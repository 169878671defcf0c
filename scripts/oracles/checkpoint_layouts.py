"""Where published checkpoints differ from what save_pretrained writes."""

import mlx.core as mx
import numpy as np
import torch
from checkpoint_case import Tensors


def copied(tensors: Tensors, source: str, destination: str) -> Tensors:
    return {key.replace(source, destination): value.clone() for key, value in tensors.items() if source in key}


def openai_mxfp4(tensors: Tensors) -> Tensors:
    for key in [key for key in tensors if key.endswith(("experts.gate_up_proj", "experts.down_proj"))]:
        rows = tensors.pop(key).transpose(1, 2).contiguous().float()
        codes, scales = (np.array(part) for part in mx.quantize(mx.array(rows.numpy()), mode="mxfp4"))
        tensors[f"{key}_blocks"] = torch.tensor(codes.view(np.uint8).reshape(*scales.shape, 16))
        tensors[f"{key}_scales"] = torch.tensor(scales)
    return tensors


def with_unused_keys(tensors: Tensors) -> Tensors:
    """Gemma 4 stores projections for the layers that share an earlier layer's keys, here 3 and 4."""
    for source, layer in ((0, 3), (2, 4)):
        for part in ("k_proj", "v_proj", "k_norm"):
            name = "language_model.layers.{}.self_attn." + part
            tensors |= copied(tensors, name.format(source), name.format(layer))
    return tensors


def with_qwen_mtp(tensors: Tensors) -> Tensors:
    return (
        tensors
        | copied(tensors, "model.language_model.norm", "mtp.norm")
        | copied(tensors, "model.language_model.norm", "mtp.pre_fc_norm_hidden")
        | copied(tensors, "model.language_model.layers.1.self_attn.k_", "mtp.layers.0.self_attn.k_")
    )


def with_mtp_layer(tensors: Tensors) -> Tensors:
    """DeepSeek and GLM store their draft layer after the last one."""
    count = sum(key.endswith(".input_layernorm.weight") for key in tensors)
    layer = f"model.layers.{count}"
    for name in ("enorm", "hnorm", "input_layernorm", "shared_head.norm"):
        tensors |= copied(tensors, "model.norm", f"{layer}.{name}")
    return tensors | copied(tensors, "model.layers.0.self_attn.kv_a_", f"{layer}.self_attn.kv_a_")
