"""Writes test/fixtures/speech/vad.safetensors, with the ONNX form of Silero VAD, which has the weights that we ship.

    samples        float16 [chunks * 512]  espeak-ng's speech with pauses and noise, at 16 kHz
    probabilities  float32 [chunks]
"""

from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file
from silero_vad import load_silero_vad
from speech_audio import RATE, silence, speak

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/speech/vad.safetensors"
CHUNK = 512

loud, quiet = speak("The mill is open."), 0.2 * speak("Come in.")
samples = np.concatenate([silence(0.5), loud, silence(0.8), quiet, silence(0.6)])
samples = samples[: len(samples) // CHUNK * CHUNK]
noise = np.random.default_rng(0).normal(size=len(samples)) * np.linspace(0, 0.02, len(samples))
samples = (samples + noise).astype(np.float16)
probabilities = load_silero_vad(onnx=True).audio_forward(torch.from_numpy(samples).float(), RATE)[0].numpy()
save_file({"samples": samples, "probabilities": probabilities}, OUTPUT)
