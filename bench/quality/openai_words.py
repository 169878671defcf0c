"""Prints openai-whisper's timed words for each recording, as JSON: openai_words.py CHECKPOINT WAV..."""

import json
import sys
from pathlib import Path

import torch
from faster_whisper import decode_audio
from transformers import WhisperForConditionalGeneration

sys.path.append(str(Path(__file__).resolve().parents[2] / "scripts/oracles"))
from openai_layout import to_openai

torch.manual_seed(0)
model = to_openai(WhisperForConditionalGeneration.from_pretrained(sys.argv[1], dtype=torch.float32))


def words(path: str) -> list[dict[str, str | float]]:
    segments = model.transcribe(decode_audio(path), language="en", word_timestamps=True, fp16=False)["segments"]
    return [{"text": w["word"], "start": w["start"], "end": w["end"]} for segment in segments for w in segment["words"]]


print(json.dumps([words(path) for path in sys.argv[2:]]))
