"""Writes test/fixtures/adapters: random LoRA adapters for tiny checkpoints, and what peft or mlx-lm computes with them.

Each folder holds adapter_config.json, weights, `base`, naming a folder of test/fixtures/models, and
expected.safetensors as checkpoints.py describes it. Give the names of the cases to write, or none for all.
"""

import json
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import mlx.core as mx
import mlx_lm
import numpy as np
import peft
import torch
from checkpoint_case import Config
from checkpoint_reference import Forward, mlx_forward, set_up, transformers_forward, transformers_model, write_expected
from checkpoint_weights import seed_of, write_json
from checkpoints import CASES as MODEL_CASES
from checkpoints import OUTPUT as MODELS
from checkpoints import SENSITIVITY
from mlx.utils import tree_flatten
from mlx_lm.tuner.utils import linear_to_lora_layers

OUTPUT = MODELS.parent / "adapters"
# Of B times A, against the weights that they change, before the adapter's own scale.
GAIN = 0.2

ATTENTION = ["q_proj", "k_proj", "v_proj", "o_proj"]
MLP = ["gate_proj", "up_proj", "down_proj"]
DELTA_NET = ["in_proj_qkv", "in_proj_z", "in_proj_a", "in_proj_b", "out_proj"]


@dataclass
class PeftCase:
    base: str
    config: Config
    dtype: torch.dtype = torch.float32


PEFT_CASES = {
    "peft-llama": PeftCase("llama-f32", {"r": 4, "lora_alpha": 10, "target_modules": ATTENTION + MLP}),
    "peft-llama-patterns": PeftCase(
        "llama-f32",
        {
            "r": 6,
            "lora_alpha": 5,
            "use_rslora": True,
            "target_modules": ["q_proj", "v_proj", "down_proj"],
            # A key is a regular expression for the end of a module's name, from a dot. The first that matches counts.
            "rank_pattern": {"layers.1.self_attn.v_proj": 3, "down_proj": 9},
            "alpha_pattern": {"model.layers.0.mlp.down_proj": 12, "v_proj": 2, "proj": 100},
        },
        torch.bfloat16,
    ),
    "peft-phi3": PeftCase(
        "phi3",
        {"r": 4, "lora_alpha": 8, "target_modules": ["qkv_proj", "o_proj", "gate_up_proj", "down_proj"]},
        torch.float16,
    ),
    "peft-qwen3_5": PeftCase("qwen3_5", {"r": 2, "lora_alpha": 5, "target_modules": ["q_proj", *DELTA_NET]}),
}

# As mlx_lm.lora writes it, less the settings of the training. With no `keys`, it adapts every projection.
MLX_CASES: dict[str, tuple[str, Config]] = {
    "mlx-llama-q4": (
        "llama-q4",
        {"fine_tune_type": "lora", "num_layers": 1, "lora_parameters": {"rank": 4, "dropout": 0.0, "scale": 2.5}},
    ),
}


def write_peft(folder: Path, case: PeftCase) -> tuple[Forward, Forward]:
    def base() -> torch.nn.Module:
        return transformers_model(MODELS / case.base, MODEL_CASES[case.base].config)

    model = peft.get_peft_model(base(), peft.LoraConfig(task_type="CAUSAL_LM", lora_dropout=0.1, **case.config))
    generator = torch.Generator().manual_seed(seed_of(folder.name))
    for path, parameter in model.named_parameters():
        if ".lora_" in path:
            values = torch.randn(parameter.shape, generator=generator) / parameter.shape[1] ** 0.5
            parameter.data = (values * (GAIN if ".lora_B." in path else 1)).to(case.dtype)
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch, save_embedding_layers=False)
        shutil.copy(Path(scratch) / "adapter_model.safetensors", folder)
        config = json.loads((Path(scratch) / "adapter_config.json").read_text())
    # peft writes a temporary path, and a set in any order.
    stable = {"base_model_name_or_path": case.base, "target_modules": case.config["target_modules"]}
    write_json(folder / "adapter_config.json", config | stable)
    return transformers_forward(peft.PeftModel.from_pretrained(base(), folder)), transformers_forward(base())


def write_mlx(folder: Path, base: str, config: Config) -> tuple[Forward, Forward]:
    model, _ = mlx_lm.utils.load_model(MODELS / base)
    model.freeze()
    linear_to_lora_layers(model, config["num_layers"], config["lora_parameters"])
    random = np.random.default_rng(seed_of(folder.name))
    weights = {}
    for path, parameter in tree_flatten(model.trainable_parameters()):
        values = random.standard_normal(parameter.shape, np.float32) / parameter.shape[0] ** 0.5
        weights[path] = mx.array(values * (GAIN if path.endswith("lora_b") else 1))
    mx.save_safetensors(folder / "adapters.safetensors", weights)
    write_json(folder / "adapter_config.json", {"model": base} | config)
    return mlx_forward(MODELS / base, folder), mlx_forward(MODELS / base)


def write_case(name: str) -> None:
    folder = OUTPUT / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if name in PEFT_CASES:
        base = PEFT_CASES[name].base
        adapted, plain = write_peft(folder, PEFT_CASES[name])
    else:
        base, config = MLX_CASES[name]
        adapted, plain = write_mlx(folder, base, config)
    (folder / "base").write_text(base)
    positions = MODEL_CASES[base].positions
    tokens = write_expected(folder, adapted, positions)
    change = np.abs(adapted(tokens) - plain(tokens))[positions].max()
    print(f"  the adapter moves a logit by {change:.2f}")
    assert change > SENSITIVITY


if __name__ == "__main__":
    set_up()
    for case_name in sys.argv[1:] or [*PEFT_CASES, *MLX_CASES]:
        write_case(case_name)
