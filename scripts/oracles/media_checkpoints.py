"""Writes test/fixtures/media: tiny random models that read pictures and sound, and what transformers makes of a prompt.

Each folder is a whole model that transformers' processor loads, and holds expected.safetensors:

    tokens     uint32  [prompt + 6]        the prompt, and then its greedy continuation, ignoring EOS
    positions  uint32  [items + 6]         the token after each item, and those that the continuation follows
    logits     float32 [positions, vocab]
    runs       uint32  [items, 2]          the start and the length of each item
    item.N     uint8   [frames, height, width, 3], or float16 [samples]
    mean, std  float32 [3]                 in units of a pixel
    rounding   float32 [1]                 transformers' own relative error with weights and inputs rounded to 8 bits

A folder whose name ends in -mlx is mlx-vlm's conversion to 8 bits, with only its config and weights.

Give the names of the cases to write, or none for all. They are listed in media_cases.py.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from checkpoint_case import Config, merged
from checkpoint_weights import random_values, seed_of, write_json
from checkpoints import MERGES
from media_cases import CASES, MediaCase, Part
from safetensors.numpy import save_file as save_arrays
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor, PreTrainedModel

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/media"
GREEDY_STEPS = 6
LEAST_MARGIN = 0.05
# The least that a mistake must move the logits by, relative to their own deviation.
SENSITIVITY = 0.02
GAINS = dict.fromkeys(("q_proj.weight", "k_proj.weight", "q_norm.weight", "k_norm.weight"), 1.2)
# Of mlx-bun's checkpoints, which keep the encoders apart.
SIDECAR = "optiq_vision.safetensors"


def write_tokenizer(folder: Path, case: MediaCase) -> Config:
    """Returns the ids that the config names."""
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [left + right for left, right in MERGES]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens([*case.named_tokens.values(), *case.configured_tokens.values(), *case.other_tokens])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    usual = {key: token for key, token in case.named_tokens.items() if key[:3] in ("bos", "eos", "pad")}
    extra = {key: token for key, token in case.named_tokens.items() if key not in usual}
    settings = {"tokenizer_class": "PreTrainedTokenizerFast"} | case.named_tokens | {"extra_special_tokens": extra}
    write_json(folder / "tokenizer_config.json", settings)
    (folder / "chat_template.jinja").write_text(case.template)
    configured = case.configured_tokens | {"eos_token_id": usual["eos_token"]}
    return {key: tokenizer.token_to_id(token) for key, token in configured.items()}


def random_tensor(path: str, initial: torch.Tensor, case: MediaCase, generator: torch.Generator) -> torch.Tensor:
    if path.endswith(("put_min", "put_max")):
        # About a tenth of the values lie past these.
        return (1.2 + torch.rand((), generator=generator)) * (-1 if path.endswith("min") else 1)
    flat = initial.flatten(1) if initial.ndim > 2 and "experts" not in path and "table" not in path else initial
    return random_values(path, flat, GAINS | case.gains, generator).reshape(initial.shape)


def write_weights(folder: Path, case: MediaCase, config: Config) -> None:
    # A round trip through JSON, because transformers edits the nested dictionaries that it is given.
    described = AutoConfig.for_model(**json.loads(json.dumps(config)))
    model = AutoModelForImageTextToText.from_config(described, dtype=torch.float32)
    generator = torch.Generator().manual_seed(seed_of(folder.name))
    stored = model.state_dict()
    for path, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if path in stored:
            tensor.copy_(random_tensor(path, tensor, case, generator))
    with tempfile.TemporaryDirectory() as scratch:
        model.half().save_pretrained(scratch, save_original_format="moe" not in folder.name)
        tensors = {key: value.clone() for key, value in load_file(Path(scratch) / "model.safetensors").items()}
    save_file(case.publish(tensors) if case.publish else tensors, folder / "model.safetensors", {"format": "pt"})


def random_part(random: np.random.Generator, part: Part) -> np.ndarray:
    kind, size = part
    if kind == "audio":
        time = np.arange(size[0]) / 16000
        glides = np.sin(2 * np.pi * time * (random.uniform(100, 3000, (5, 1)) + random.uniform(0, 900, (5, 1)) * time))
        swells = np.sin(2 * np.pi * time * random.uniform(1, 7, (5, 1))) ** 2
        return (0.1 * (glides * swells).sum(0) + 0.002 * random.standard_normal(size)).astype(np.float16)
    # Blotches, so that a mean of patches still says something, under noise.
    *frames, height, width = size
    blotches = random.uniform(40, 215, (*frames, -(-height // 7), -(-width // 7), 3)).repeat(7, -3).repeat(7, -2)
    return (blotches[..., :height, :width, :] + random.uniform(-40, 40, (*size, 3))).astype(np.uint8)


def process(processor: Any, case: MediaCase, values: list[np.ndarray]) -> dict[str, torch.Tensor]:
    content: list[Config] = [{"type": "text", "text": "Here is the first of these:"}]
    given: Config = {}
    for (kind, _), value in zip(case.parts, values):
        content += [{"type": kind}, {"type": "text", "text": " and then"}]
        key, value = ("audio", value.astype(np.float32)) if kind == "audio" else (f"{kind}s", value)
        given.setdefault(key, []).append(value)
    content.append({"type": "text", "text": " what is there to see?"})
    text = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
    if "videos" in given:
        timing = [{"fps": 2, "total_num_frames": len(v), "frames_indices": [*range(len(v))]} for v in given["videos"]]
        given |= {"video_metadata": timing, "do_sample_frames": False}
    return dict(processor(text=[text], return_tensors="pt", **given))


def logits_of(model: PreTrainedModel, inputs: dict[str, torch.Tensor], more: list[int]) -> np.ndarray:
    tails = {"input_ids": more, "attention_mask": [1] * len(more)}
    tails |= dict.fromkeys(("token_type_ids", "mm_token_type_ids"), [0] * len(more))
    longer = {
        key: torch.cat([value, value.new_tensor([tails[key]])], 1) if key in tails else value
        for key, value in inputs.items()
    }
    return model(**longer, use_cache=False).logits[0].float().numpy()


def continuation(model: PreTrainedModel, inputs: dict[str, torch.Tensor], marks: list[int]) -> list[int] | None:
    """The greedy tokens, unless there is a near tie, or one is a placeholder."""
    greedy: list[int] = []
    while len(greedy) < GREEDY_STEPS:
        logits = logits_of(model, inputs, greedy)[-1]
        second, best = np.argsort(logits)[-2:]
        if logits[best] - logits[second] < LEAST_MARGIN or best in marks:
            return None
        greedy.append(int(best))
    return greedy


def items_of(case: MediaCase, values: list[np.ndarray], inputs: Config, mean: Any, std: Any) -> list[np.ndarray]:
    if "scale_factor" in case.config:
        tiles = inputs["pixel_values"][0].permute(0, 2, 3, 1).numpy() * std + mean
        assert np.abs(tiles - tiles.round()).max() < 1e-3
        return list(tiles.round().astype(np.uint8)[:, None])
    together = case.config["vision_config"].get("temporal_patch_size", 1)
    items: list[np.ndarray] = []
    for (kind, _), value in zip(case.parts, values):
        if kind == "video":
            items += np.split(value, len(value) // together)
        else:
            items.append(value[None] if kind == "image" else value)
    return items


def load(folder: Path, config: Config) -> PreTrainedModel:
    described = AutoConfig.for_model(**json.loads(json.dumps(config)))
    return AutoModelForImageTextToText.from_pretrained(
        folder, config=described, dtype=torch.float32, attn_implementation="eager"
    )


def rounded(x: torch.Tensor, symmetric: bool) -> torch.Tensor:
    """To 8 bits, in groups of 32 along the last axis."""
    groups = x.unflatten(-1, (-1, 32))
    high = (groups.abs() if symmetric else groups).amax(-1, keepdim=True)
    low = -high if symmetric else groups.amin(-1, keepdim=True)
    step = (high - low).clamp(min=1e-20) / (254 if symmetric else 255)
    return (((groups - low) / step).round() * step + low).flatten(-2)


def in_eight_bits(model: PreTrainedModel) -> PreTrainedModel:
    for module in model.modules():
        if isinstance(module, (torch.nn.Linear, torch.nn.Embedding)) and module.weight.shape[-1] % 32 == 0:
            module.weight.copy_(rounded(module.weight, False))
            if isinstance(module, torch.nn.Linear):
                module.register_forward_pre_hook(lambda _, inputs: rounded(inputs[0], True))
    return model


def write_expected(folder: Path, case: MediaCase, config: Config) -> None:
    processor, model = AutoProcessor.from_pretrained(folder), load(folder, config)
    marks = [value for key, value in config.items() if key.startswith(("image_token", "video_token", "audio_token"))]
    random = np.random.default_rng(seed_of(folder.name))
    for _ in range(50):
        values = [random_part(random, part) for part in case.parts]
        inputs = process(processor, case, values)
        if greedy := continuation(model, inputs, marks):
            break
    assert greedy

    prompt = inputs["input_ids"][0].numpy()
    starts, ends = np.flatnonzero(np.diff(np.isin(prompt, marks), prepend=False)).reshape(-1, 2).T
    positions = [*ends, *range(len(prompt) - 1, len(prompt) + GREEDY_STEPS - 1)]
    logits = logits_of(model, inputs, greedy)[positions]

    def change_by(other: PreTrainedModel, given: dict[str, torch.Tensor]) -> float:
        return float((logits_of(other, given, greedy)[positions] - logits).std() / logits.std())

    pictures = processor.image_processor
    mean, std = (np.array(numbers, np.float32) * 255 for numbers in (pictures.image_mean, pictures.image_std))
    items = items_of(case, values, inputs, mean, std)
    assert len(items) == len(starts)
    expected = {
        "tokens": np.array([*prompt, *greedy], np.uint32),
        "positions": np.array(positions, np.uint32),
        "logits": logits,
        "runs": np.stack([starts, ends - starts], 1).astype(np.uint32),
        "mean": mean,
        "std": std,
        "rounding": np.array([change_by(in_eight_bits(load(folder, config)), inputs)], np.float32),
    } | {f"item.{i}": item for i, item in enumerate(items)}
    save_arrays({key: np.ascontiguousarray(value) for key, value in expected.items()}, folder / "expected.safetensors")

    others = [(model, process(processor, case, [value[::-1].copy() for value in values]))]
    others += [(load(folder, merged(config, mistake)), inputs) for mistake in case.mistakes]
    moves = [change_by(*other) for other in others]
    print(f"{folder.name}: other media, and each mistake, move the logits by {np.round(moves, 3)}")
    assert min(moves) > SENSITIVITY
    halved = {key: value.half() if value.is_floating_point() else value for key, value in inputs.items()}
    print(f"    float16 by {change_by(model.half(), halved):.4f}, and 8 bits by {expected['rounding'][0]:.4f}")


def write_converted(folder: Path) -> None:
    converted = folder.with_name(f"{folder.name}-mlx")
    shutil.rmtree(converted, ignore_errors=True)
    converted.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        source, made = Path(scratch) / "source", Path(scratch) / "made"
        shutil.copytree(folder, source, ignore=shutil.ignore_patterns("expected.*"))
        # In a process of its own, because importing mlx-vlm replaces transformers' processors.
        options = ["--hf-path", source, "--mlx-path", made, "--quantize", "--q-group-size", "32", "--q-bits", "8"]
        subprocess.run([sys.executable, "-m", "mlx_vlm", "convert", *options], check=True, stdout=subprocess.DEVNULL)
        write_json(converted / "config.json", json.loads((made / "config.json").read_text()))
        tensors = {key: value.clone() for key, value in load_file(made / "model.safetensors").items()}
    if folder.name == "gemma4":
        apart = {key: tensors.pop(key) for key in list(tensors) if not key.startswith("language_model.")}
        save_file(apart, converted / SIDECAR, {"format": "mlx"})
    save_file(tensors, converted / "model.safetensors", {"format": "mlx"})


def write_case(name: str, case: MediaCase) -> None:
    folder = OUTPUT / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    config = case.config | write_tokenizer(folder, case) | {"dtype": "float16"}
    write_json(folder / "config.json", config)
    for file, settings in case.processor.items():
        write_json(folder / file, settings)
    write_weights(folder, case, config)
    write_expected(folder, case, config)
    if case.converted:
        write_converted(folder)


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    for chosen in sys.argv[1:] or CASES:
        write_case(chosen, CASES[chosen])
