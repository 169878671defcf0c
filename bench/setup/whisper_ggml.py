"""Writes a transformers Whisper in whisper.cpp's float16 format: whisper_ggml.py CHECKPOINT FILE."""

import struct
import sys
from dataclasses import astuple
from pathlib import Path

import torch
from transformers import WhisperForConditionalGeneration
from whisper.audio import mel_filters
from whisper.tokenizer import get_tokenizer

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts/oracles"))
from openai_layout import to_openai

MAGIC = 0x67676D6C


def integers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}i", *values)


def tensor_record(name: str, values: torch.Tensor) -> bytes:
    half = values.ndim > 1 and "positional" not in name
    if ".conv" in name and name.endswith("bias"):
        values = values[:, None]
    header = integers(values.ndim, len(name), half, *reversed(values.shape)) + name.encode()
    return header + (values.half() if half else values).numpy().tobytes()


model = to_openai(WhisperForConditionalGeneration.from_pretrained(sys.argv[1], dtype=torch.float32))
bins, *audio_shape, vocab_size, context, width, heads, layers = astuple(model.dims)
filters = mel_filters("cpu", bins)
tokenizer = get_tokenizer(model.is_multilingual)
pieces = tokenizer.encoding.decode_tokens_bytes(range(tokenizer.eot))

with open(sys.argv[2], "wb") as file:
    file.write(integers(MAGIC, vocab_size, *audio_shape, context, width, heads, layers, bins, True))
    file.write(integers(*filters.shape) + filters.numpy().tobytes())
    file.write(integers(len(pieces)) + b"".join(integers(len(piece)) + piece for piece in pieces))
    file.writelines(tensor_record(name, values) for name, values in model.state_dict().items())
