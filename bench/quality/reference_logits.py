"""Runs a quantized MLX checkpoint in exact float32: its weights dequantized, the arithmetic by transformers.

Writes tokens.json, [windows][length], and logits.f32, [windows, length, vocab] in the machine's byte order.
"""

import argparse
import json
from pathlib import Path

import mlx.core as mx
import numpy as np
import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, PreTrainedModel


def dequantized_weights(checkpoint: Path, group_size: int, bits: int) -> dict[str, torch.Tensor]:
    stored = {
        name: array for file in checkpoint.glob("model*.safetensors") for name, array in mx.load(str(file)).items()
    }
    weights = {}
    for name, array in stored.items():
        layer, _, kind = name.rpartition(".")
        if kind in ("scales", "biases"):
            continue
        if kind == "weight" and f"{layer}.scales" in stored:
            # The result takes the scales' type, and bf16 would round it.
            scales, biases = (stored[f"{layer}.{part}"].astype(mx.float32) for part in ("scales", "biases"))
            array = mx.dequantize(array, scales, biases, group_size=group_size, bits=bits)
        weights[name] = torch.from_numpy(np.array(array.astype(mx.float32)))
    return weights


def load_exact(checkpoint: Path) -> PreTrainedModel:
    config = json.loads((checkpoint / "config.json").read_text())
    quantization = config.pop("quantization")
    del config["quantization_config"]
    weights = dequantized_weights(checkpoint, quantization["group_size"], quantization["bits"])
    if config["tie_word_embeddings"]:
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"]
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model(**config), dtype=torch.float32)
    model.load_state_dict(weights, assign=True)
    return model.eval()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("checkpoint", "text", "destination"):
        parser.add_argument(name, type=Path)
    for name in ("windows", "length"):
        parser.add_argument(name, type=int)
    args = parser.parse_args()

    ids = AutoTokenizer.from_pretrained(args.checkpoint).encode(args.text.read_text(encoding="utf-8"))
    windows = torch.tensor(ids[: args.windows * args.length]).reshape(args.windows, args.length)
    with torch.no_grad():
        logits = load_exact(args.checkpoint)(windows).logits
    args.destination.mkdir()
    (args.destination / "tokens.json").write_text(json.dumps(windows.tolist()))
    logits.numpy().tofile(args.destination / "logits.f32")


if __name__ == "__main__":
    main()
