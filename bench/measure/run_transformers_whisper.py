"""Whisper in transformers on the GPU, as ours-gpu-speech.mjs measures it. The job is its one argument, as JSON."""

import json
import sys
import time
from typing import Any

import numpy as np
import torch
from tokenizers import Tokenizer
from transformers import WhisperFeatureExtractor, WhisperForConditionalGeneration


def main(job: dict[str, Any]) -> None:
    device = torch.accelerator.current_accelerator()
    model = WhisperForConditionalGeneration.from_pretrained(job["source"], dtype=torch.float16).to(device)
    extractor = WhisperFeatureExtractor(feature_size=model.config.num_mel_bins)
    tokenizer = Tokenizer.from_file(f"{job['source']}/tokenizer.json")
    clip = np.random.default_rng(0).uniform(-0.1, 0.1, 30 * 16_000).astype(np.float32)

    def transcribe(clips: int) -> tuple[float, str]:
        start = time.perf_counter()
        mel = extractor([clip] * clips, sampling_rate=16_000, return_tensors="pt", device=str(device)).input_features
        tokens = model.generate(mel.to(device, torch.float16), language="en", return_timestamps=True).tolist()
        texts = tokenizer.decode_batch(tokens)
        return 1000 * (time.perf_counter() - start), texts[-1].strip()

    runs = [[transcribe(clips) for _ in range(job["runs"] + 1)][1:] for clips in job["batches"]]
    print(json.dumps({"samples": [[spent for spent, _ in own] for own in runs], "text": runs[-1][-1][1]}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
