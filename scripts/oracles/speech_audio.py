"""Audio for the speech oracles, as float32 at 16 kHz."""

import subprocess

import numpy as np

RATE = 16000


def decode(file: bytes) -> np.ndarray:
    command = ["ffmpeg", "-v", "error", "-i", "-", "-ar", str(RATE), "-f", "s16le", "-"]
    pcm = subprocess.run(command, input=file, capture_output=True, check=True).stdout
    return np.frombuffer(pcm, np.int16).astype(np.float32) / 32768


def speak(text: str, voice: str = "en") -> np.ndarray:
    return decode(subprocess.check_output(["espeak-ng", "-v", voice, "-s", "140", "--stdout", text]))


def silence(seconds: float) -> np.ndarray:
    return np.zeros(round(seconds * RATE), np.float32)
