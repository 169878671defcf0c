"""Makes the speech benchmark's recordings from Debian's packages, as 16 kHz WAV files.

    recordings.py UNPACKED_PACKAGES FOLDER

The speech is from LibriVox's Sense and Sensibility (public domain), as pocketsphinx-testdata cuts it, and from
Asterisk's prompts, recorded by Allison Smith (CC BY-SA 3.0). FOLDER/sets.json lists { file, truth } for each set.
"""

import gzip
import json
import random
import re
import sys
import wave
from pathlib import Path

import av

RATE = 16000
LEAST_CLIP_WORDS = 12
LEAST_WORDS = 8
PAUSES = [0.2, 0.4, 0.4, 0.7, 1, 1, 3]

Speech = tuple[bytes, str]  # 16-bit samples, and what they say.


def read(path: Path) -> bytes:
    with av.open(str(path), format=path.suffix[1:]) as file:
        return b"".join(frame.to_ndarray().tobytes() for frame in file.decode(audio=0))


def silence(seconds: float) -> bytes:
    return bytes(2 * round(seconds * RATE))


def librivox(share: Path) -> list[Speech]:
    folder = share / "pocketsphinx/test/data/librivox"
    lines = re.findall(r"<s> (.*) </s> \((.*)\)", (folder / "transcription").read_text())
    return [(read(folder / f"{name}.wav"), truth) for truth, name in lines]


def asterisk(share: Path) -> list[Speech]:
    """Sentences, each once. Those written with symbols or with remarks in brackets do not spell out what is said."""
    listing = gzip.decompress((share / "doc/asterisk-core-sounds-en/core-sounds-en.txt.gz").read_bytes()).decode()
    lines = re.findall(r"""^([\w/-]+): ([\w .,;:?!'"-]+)$""", listing, re.MULTILINE)
    paths = {truth: share / f"asterisk/sounds/en_US_f_Allison/{name}.g722" for name, truth in lines}
    return [(read(path), truth) for truth, path in paths.items() if len(truth.split()) >= LEAST_WORDS and path.exists()]


def join(parts: list[Speech], seconds: int) -> Speech:
    """As many of the parts as fit, with pauses between them."""
    size, audio, truths = len(silence(seconds)), b"", []
    for samples, truth in parts:
        if len(audio) + len(samples) <= size:
            audio += samples + silence(random.choice(PAUSES))
            truths.append(truth)
    assert len(audio) > 0.99 * size, "There is too little speech."
    return audio[:size].ljust(size, b"\0"), " ".join(truths)


def save(folder: Path, name: str, speech: Speech) -> dict[str, str]:
    with wave.open(str(folder / name), "wb") as file:
        file.setparams((1, 2, RATE, 0, "NONE", ""))
        file.writeframes(speech[0])
    return {"file": name, "truth": speech[1]}


def main(share: Path, folder: Path) -> None:
    random.seed(0)
    book, prompts = librivox(share), asterisk(share)
    (first, opening), (last, ending) = book[0], book[-1]
    short = first + silence(11)[len(first) + len(last) :] + last, f"{opening} {ending}"
    clips = book + [p for p in prompts if len(p[1].split()) >= LEAST_CLIP_WORDS and len(p[0]) <= len(silence(30))]
    folder.mkdir()
    sets = {
        "11 s": [save(folder, "short.wav", short)],
        "ten minutes": [save(folder, "long.wav", join(book + random.sample(prompts, len(prompts)), 600))],
        "clips": [save(folder, f"clip-{index}.wav", clip) for index, clip in enumerate(clips)],
    }
    (folder / "sets.json").write_text(json.dumps(sets))


main(Path(sys.argv[1]) / "usr/share", Path(sys.argv[2]))
