"""Writes the JSON files in test/fixtures/media-prompts: what transformers makes of the files of media_files.py.

    formats    each picture file's size and a hash of its RGB pixels, upright and on white
    sizes      with the published models' settings and pictures of many shapes: hashes of the ids and of each item's pixels
    tiny       for each checkpoint of media_checkpoints.py: a prompt's ids, its next token's logits, and a text's score
    smolvlm    SmolVLM-256M's greedy answers, with the least margin between the best two logits

Name some of them as arguments to write only those. In a part, a file is a name in files/ or the size of a `pattern`.
"""

import hashlib
import json
import shutil
import sys
import tempfile
import wave
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from checkpoint_case import merged
from media_files import FILES, OUTPUT, pattern
from PIL import Image, ImageOps
from transformers import AutoModelForImageTextToText, AutoProcessor, PreTrainedModel, ProcessorMixin
from transformers.image_transforms import convert_to_rgb
from transformers.video_utils import VideoMetadata, load_video

Json = dict[str, Any]

CHECKPOINTS = OUTPUT.parent / "media"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
CONTINUATION = "a cat"


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(values).tobytes()).hexdigest()[:16]


def picture(file: str | list[int]) -> np.ndarray:
    if not isinstance(file, str):
        return pattern(*file)
    return convert_to_rgb(ImageOps.exif_transpose(Image.open(FILES / file)), return_numpy=True)


def sound(name: str) -> np.ndarray:
    with wave.open(str(FILES / name)) as file:
        return np.frombuffer(file.readframes(file.getnframes()), "<i2").astype(np.float32) / 32768


def video(processor: ProcessorMixin, part: Json) -> tuple[np.ndarray, VideoMetadata]:
    if isinstance(part["video"], str):
        choose = processor.video_processor.sample_frames
        return load_video(str(FILES / part["video"]), backend="pyav", sample_indices_fn=choose)
    frames = np.stack([picture(frame) for frame in part["video"]])
    return frames, VideoMetadata(len(frames), fps=part.get("fps", 2), frames_indices=list(range(len(frames))))


def process(processor: ProcessorMixin, messages: list[Json], **settings: Any) -> dict[str, torch.Tensor]:
    parts = [part for message in messages if not isinstance(message["content"], str) for part in message["content"]]
    if images := [picture(part["image"]) for part in parts if "image" in part]:
        settings["images"] = [[Image.fromarray(image) for image in images]]
    if videos := [video(processor, part) for part in parts if "video" in part]:
        frames, metadata = zip(*videos)
        settings |= {"videos": list(frames), "video_metadata": list(metadata), "do_sample_frames": False}
    if sounds := [sound(part["audio"]) for part in parts if "audio" in part]:
        settings["audio"] = sounds
    text = processor.apply_chat_template(messages, add_generation_prompt=True)
    inputs = processor(text=[text], return_tensors="pt", add_special_tokens=False, **settings)
    return {key: value for key, value in inputs.items() if isinstance(value, torch.Tensor)}


def user(*parts: Json | str) -> Json:
    return {"role": "user", "content": [{"type": "text", "text": p} if isinstance(p, str) else p for p in parts]}


def part(kind: str, file: Any, **options: Any) -> Json:
    return {"type": kind, kind: file, **options}


def formats() -> Json:
    names = sorted(path.name for path in FILES.iterdir() if path.suffix not in (".mov", ".wav"))
    return {name: {"size": picture(name).shape[:2], "hash": digest(picture(name))} for name in names}


def items_of(family: str, inputs: dict[str, torch.Tensor]) -> list[np.ndarray]:
    """Undoes the cutting of patches. The values were neither rescaled nor normalised."""
    is_video = "pixel_values_videos" in inputs
    values = inputs["pixel_values_videos" if is_video else "pixel_values"].numpy().astype(np.uint8)
    if family == "qwen3_vl":
        groups, rows, columns = inputs["video_grid_thw" if is_video else "image_grid_thw"][0].tolist()
        patches = values.reshape(groups, rows // 2, columns // 2, 2, 2, 3, 2, 16, 16)
        return list(patches.transpose(0, 6, 1, 3, 7, 2, 4, 8, 5)[:, : 2 if is_video else 1])
    if family == "gemma4":
        positions = inputs["video_position_ids" if is_video else "image_position_ids"]
        columns, rows = (positions.reshape(-1, 2).max(0).values + 1).tolist()
        frames = values.reshape(-1, *values.shape[-2:])[:, : rows * columns]
        return list(frames.reshape(-1, rows, columns, 16, 16, 3).transpose(0, 1, 3, 2, 4, 5))
    return list(values.reshape(-1, *values.shape[-3:]).transpose(0, 2, 3, 1))


QWEN = {"patch_size": 16}
# What turns a tiny checkpoint's processor into the published one.
PUBLISHED = {
    "idefics3": {
        "config.json": {"scale_factor": 4, "vision_config": {"patch_size": 16, "image_size": 512}},
        "preprocessor_config.json": {"size": {"longest_edge": 2048}, "max_image_size": {"longest_edge": 512}},
        "processor_config.json": {"image_seq_len": 64},
    },
    "qwen3_vl": {
        "preprocessor_config.json": QWEN | {"size": {"shortest_edge": 65536, "longest_edge": 16777216}},
        "video_preprocessor_config.json": QWEN | {"size": {"shortest_edge": 4096, "longest_edge": 25165824}},
    },
    "gemma3": {
        "config.json": {"mm_tokens_per_image": 256},
        "preprocessor_config.json": {"size": {"height": 896, "width": 896}},
        "processor_config.json": {"image_seq_length": 256},
    },
    "gemma4": {
        "processor_config.json": {
            "image_processor": {"patch_size": 16, "max_soft_tokens": 280},
            "video_processor": {"patch_size": 16},
        }
    },
}
# Qwen rounds the sides of 336 × 400 by halves, and 5 × 900 is under one token high.
SHAPES = [[301, 413], [336, 400], [1, 1], [1203, 517], [5, 900]]
FRAMES = [[90, 160, seed] for seed in range(5)]


def size_cases(family: str) -> list[tuple[Json, Json]]:
    """Each part, and the processor's settings that mean what its options do."""
    cases: list[tuple[Json, Json]] = [(part("image", shape), {}) for shape in SHAPES]
    large = [700, 1100]
    if family == "idefics3":
        cases = [cases[0], *cases[3:]]
        cases += [(part("image", large, maxTokens=n), {"size": {"longest_edge": edge}}) for n, edge in ((64, 512), (400, 1024))]
    if family == "qwen3_vl":
        cases += [(part("image", large, maxTokens=200), {"size": {"shortest_edge": 65536, "longest_edge": 200 * 1024}})]
        cases += [(part("video", [[20, 50, seed] for seed in range(2)]), {})]
    if family == "gemma4":
        cases += [(part("image", large, maxTokens=200), {"max_soft_tokens": 140}), (part("image", [2, 700]), {})]
    if family in ("qwen3_vl", "gemma4"):
        cases += [(part("video", FRAMES), {}), (part("video", FRAMES[:3], fps=0.02), {}), (part("video", "clip.mov"), {})]
    return cases


def sizes() -> Json:
    found = {}
    for family, changes in PUBLISHED.items():
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(CHECKPOINTS / family, Path(scratch) / family))
            for name, change in changes.items():
                (folder / name).write_text(json.dumps(merged(json.loads((folder / name).read_text()), change)))
            processor = AutoProcessor.from_pretrained(folder)
        cases = []
        for one, settings in size_cases(family):
            inputs = process(processor, [user("See ", one, "?")], do_rescale=False, do_normalize=False, **settings)
            ids = inputs["input_ids"][0].numpy().astype(np.uint32)
            items = " ".join(digest(item)[:8] for item in items_of(family, inputs))
            cases.append({"part": one, "tokens": len(ids), "ids": digest(ids), "items": items})
        found[family] = {"changes": changes, "cases": cases}
    return found


def load(source: str | Path) -> PreTrainedModel:
    return AutoModelForImageTextToText.from_pretrained(source, dtype=torch.float32, attn_implementation="eager")


def tiny_case(folder: Path) -> Json:
    processor, model = AutoProcessor.from_pretrained(folder), load(folder)
    later = [part("image", "alpha.png")]
    if folder.name.startswith(("qwen", "gemma4")):
        later += [part("video", "clip.mov" if "qwen" in folder.name else [[30, 41, 1], [30, 41, 2]])]
    if getattr(model.config, "audio_config", None):
        later += [part("audio", "chirp.wav")]
    messages = [
        {"role": "system", "content": "Look."},
        user(part("image", "house.jpg"), "What?"),
        {"role": "assistant", "content": "A house."},
        user("And ", *later, "these?"),
    ]
    inputs = process(processor, messages)
    ids = inputs["input_ids"][0].tolist()
    more = processor.tokenizer.encode(CONTINUATION, add_special_tokens=False)
    tails = {"input_ids": more, "attention_mask": [1] * len(more)}
    for key in inputs.keys() & {"input_ids", "attention_mask", "token_type_ids", "mm_token_type_ids"}:
        inputs[key] = torch.cat([inputs[key], inputs[key].new_tensor([tails.get(key, [0] * len(more))])], 1)
    logits = model(**inputs, use_cache=False).logits[0, len(ids) - 1 : -1]
    return {
        "messages": messages,
        "ids": ids,
        "logits": [round(value, 4) for value in logits[0].tolist()],
        "continuation": CONTINUATION,
        "logprob": logits.log_softmax(-1)[range(len(more)), more].sum().item(),
    }


def tiny() -> Json:
    return {folder.name: tiny_case(folder) for folder in sorted(CHECKPOINTS.iterdir()) if (folder / "tokenizer.json").exists()}


def smolvlm() -> Json:
    processor, model = AutoProcessor.from_pretrained(SMOLVLM), load(SMOLVLM)
    shapes, sign, house = (part("image", name, maxTokens=64) for name in ("shapes.png", "sign.png", "house.jpg"))
    prompts = {
        "text": ([{"role": "user", "content": "What is the capital of France?"}], 512),
        "shapes": ([user(shapes, "Which shapes and colours do you see?")], 512),
        "sign": ([user(sign, "What does the sign say?")], 512),
        "house": ([user(house, "Describe this picture.")], 512),
        "two pictures": ([user(sign, house, "What is in the second picture?")], 512),
        "three tiles": ([user(part("image", "shapes.png", maxTokens=192), "What colour is the circle?")], 1024),
        "thirteen tiles": ([user(part("image", "house.jpg"), "Describe this picture.")], 2048),
    }
    found = {}
    for name, (messages, edge) in prompts.items():
        inputs = process(processor, messages, size={"longest_edge": edge})
        ids = inputs["input_ids"][0].numpy().astype(np.uint32)
        output = model.generate(**inputs, max_new_tokens=24, do_sample=False, output_logits=True, return_dict_in_generate=True)
        best = torch.cat(output.logits).topk(2).values
        tokens = [token for token in output.sequences[0, len(ids) :].tolist() if token != model.generation_config.eos_token_id]
        found[name] = {
            "messages": messages,
            "ids": digest(ids),
            "tokens": tokens,
            "text": processor.decode(tokens),
            "margin": round((best[:, 0] - best[:, 1]).min().item(), 4),
        }
    return found


if __name__ == "__main__":
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    for write in (formats, sizes, tiny, smolvlm):
        if write.__name__ in (sys.argv[1:] or [write.__name__]):
            lines = [f"{json.dumps(key)}: {json.dumps(value, separators=(',', ':'))}" for key, value in write().items()]
            (OUTPUT / f"{write.__name__}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
