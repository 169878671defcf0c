"""Random weights for a tiny checkpoint."""

import json
import shutil
import tempfile
import zlib
from pathlib import Path

import torch
from checkpoint_case import QUERIES_AND_KEYS, Case, Config, without
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText, PreTrainedModel

# Gives attention scores a deviation above 2: peaked enough for positions to matter.
GAINS = dict.fromkeys(QUERIES_AND_KEYS, 1.5)
# The mean and deviation of what is neither a matrix nor a norm's gain, by the end of its name.
SPREADS = {
    "dt_bias": (-3.0, 1.0),  # Some heads then remember for a hundred tokens.
    "A_log": (0.0, 1.0),
    "sinks": (4.0, 1.0),  # As heavy as a whole window of keys.
    "layer_scalar": (0.8, 0.15),
    "bias": (0.0, 0.25),
}
# Published checkpoints keep these in float32.
FLOAT32 = ("A_log", "linear_attn.norm.weight", "e_score_correction_bias")


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode())


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


def copy_weights(source: Path, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for file in source.glob("model*.safetensors*"):
        shutil.copy(file, destination)


def auto_class(config: Config) -> type[AutoModelForCausalLM | AutoModelForImageTextToText]:
    return AutoModelForImageTextToText if "vision_config" in config else AutoModelForCausalLM


def random_values(
    path: str, initial: torch.Tensor, gains: dict[str, float], generator: torch.Generator
) -> torch.Tensor:
    noise = torch.randn(initial.shape, generator=generator)
    gain = next((gain for end, gain in gains.items() if path.endswith(end)), 1.0)
    for end, (mean, deviation) in SPREADS.items():
        if path.endswith(end):
            return mean + deviation * noise
    if initial.ndim >= 2:
        return noise / initial.shape[-1] ** 0.5 * gain
    # A norm that starts at zero stores its gains less one.
    return (0.25 * noise + 1) * gain - (0 if initial.any() else 1)


def random_model(name: str, case: Case) -> PreTrainedModel:
    # A round trip through JSON, because transformers edits the nested dictionaries that it is given.
    config = json.loads(json.dumps(without(case.config, "quantization_config")))
    model = auto_class(config).from_config(AutoConfig.for_model(**config), dtype=torch.float32)
    generator = torch.Generator().manual_seed(seed_of(name))
    stored = model.state_dict()
    for path, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if path in stored:
            tensor.copy_(random_values(path, tensor, GAINS | case.gains, generator))
    return model


def write_random_checkpoint(folder: Path, name: str, case: Case) -> None:
    text = case.config.get("text_config", {}) | case.config
    model = random_model(name, case).to(getattr(torch, text.get("dtype") or text["torch_dtype"]))
    for path, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if path.endswith(FLOAT32):
            tensor.data = tensor.data.float()
    with tempfile.TemporaryDirectory() as scratch:
        model.save_pretrained(scratch, **case.saving)
        copy_weights(Path(scratch), folder)
    if case.publish:
        file = folder / "model.safetensors"
        save_file(case.publish({key: value.clone() for key, value in load_file(file).items()}), file, {"format": "pt"})
    # Ours rather than transformers' own, which would respell it.
    write_json(folder / "config.json", case.config)
