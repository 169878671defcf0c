"""Runs openai-whisper's decoding and alignment on the tiny checkpoints of whisper_checkpoints.py."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from whisper.decoding import CHUNK_LENGTH, DecodingOptions, DecodingTask
from whisper.model import Whisper
from whisper.timing import TOKENS_PER_SECOND, find_alignment

Json = dict[str, Any]

WINDOW = 150
END, START, ENGLISH, GERMAN, FRENCH, TRANSLATE, TRANSCRIBE, START_OF_LM, START_OF_PREVIOUS = range(256, 265)
NO_SPEECH, NO_TIMESTAMPS, FIRST_TIMESTAMP = range(265, 268)
VOCAB_SIZE = FIRST_TIMESTAMP + WINDOW + 1
MAX_INITIAL_TIMESTAMP = 20

TOKENIZER = SimpleNamespace(
    eot=END,
    sot=START,
    sot_sequence=(START, ENGLISH, TRANSCRIBE),
    translate=TRANSLATE,
    transcribe=TRANSCRIBE,
    sot_lm=START_OF_LM,
    sot_prev=START_OF_PREVIOUS,
    no_speech=NO_SPEECH,
    no_timestamps=NO_TIMESTAMPS,
    timestamp_begin=FIRST_TIMESTAMP,
    non_speech_tokens=tuple(range(1, END, 7)),
    encode=lambda text: list(text.encode()),
    decode=str,
    split_to_word_tokens=lambda tokens: (tokens, [[token] for token in tokens]),
)

MAX_TOKENS = 30
CUT = 9
START_SEQUENCES = [(START, tongue, goal) for goal in (TRANSCRIBE, TRANSLATE) for tongue in (ENGLISH, GERMAN, FRENCH)]
# With the start sequence, decoding begins six positions before the end of the cache's first page.
LONG_PROMPT = 118
# Width, most tokens, and tokens after <|startofprev|>.
SETTINGS = [
    (1, MAX_TOKENS, 0),
    (3, MAX_TOKENS, 0),
    (5, MAX_TOKENS, 0),
    (1, MAX_TOKENS, 9),
    (3, MAX_TOKENS, LONG_PROMPT),
    (1, CUT, 0),
    (3, CUT, 2),
]
ALIGNED_POSITIONS = 139
NOISE = 0.01
TRIALS = 8
ATTEMPTS = 60


def task(model: Whisper, width: int, max_tokens: int, previous: list[int], start: tuple[int, ...]) -> DecodingTask:
    options = DecodingOptions(
        language="en",
        beam_size=width if width > 1 else None,
        sample_len=max_tokens,
        prompt=previous,
        max_initial_timestamp=MAX_INITIAL_TIMESTAMP * CHUNK_LENGTH / WINDOW,  # It takes any window for 30 s.
        fp16=False,
    )
    tokenizer = SimpleNamespace(**vars(TOKENIZER) | {"sot_sequence": start})
    with patch("whisper.decoding.get_tokenizer", return_value=tokenizer):
        return DecodingTask(model, options)


def decode(
    model: Whisper, mel: torch.Tensor, width: int, max_tokens: int, previous: list[int], start: tuple[int, ...]
) -> Json:
    decoding = task(model, width, max_tokens, previous, start)
    [result] = decoding.run(mel[None])
    return {
        "prompt": list(decoding.initial_tokens),
        "startIndex": decoding.sot_index,
        "width": width,
        "maxTokens": max_tokens,
        "tokens": result.tokens,
        "logprob": result.avg_logprob * (len(result.tokens) + 1),
        "noSpeech": result.no_speech_prob,
    }


def align(model: Whisper, mel: torch.Tensor, text: list[int]) -> Json:
    words = find_alignment(model, TOKENIZER, text, mel, 2 * ALIGNED_POSITIONS)
    return {
        "prompt": [*TOKENIZER.sot_sequence, NO_TIMESTAMPS, *text, END],
        "startIndex": len(TOKENIZER.sot_sequence),
        "positions": ALIGNED_POSITIONS,
        "heads": model.alignment_heads.indices().T.tolist(),
        "starts": [round(time * TOKENS_PER_SECOND) for time in [*(word.start for word in words), words[-1].end]],
        "probabilities": [float(word.probability) for word in words],
    }


@contextmanager
def noisy(modules: list[torch.nn.Module]) -> Iterator[None]:
    hooks = [module.register_forward_hook(lambda _, __, y: y + NOISE * torch.randn_like(y)) for module in modules]
    yield
    for hook in hooks:
        hook.remove()


def is_steady(modules: list[torch.nn.Module], run: Callable[[], Json], key: str) -> bool:
    clean = run()[key]
    with noisy(modules):
        return all(run()[key] == clean for _ in range(TRIALS))


def is_varied(tokens: list[int]) -> bool:
    timestamps = sum(token >= FIRST_TIMESTAMP for token in tokens)
    return len(tokens) >= CUT and timestamps >= 3 and len(set(tokens)) >= 6


def find_decoding(model: Whisper, mel: torch.Tensor, width: int, max_tokens: int, previous: int) -> Json | None:
    """One that is varied, ends as intended, depends on the audio and the width, and survives noise in the logits."""
    for start in START_SEQUENCES * (ATTEMPTS // len(START_SEQUENCES) if previous else 1):
        rest = max_tokens, random.choices(range(END), k=previous), start
        found = decode(model, mel, width, *rest)
        tokens = found["tokens"]
        if (
            is_varied(tokens)
            and (len(tokens) == max_tokens) == (max_tokens == CUT)
            and tokens != decode(model, mel.flip(-1), width, *rest)["tokens"]
            and (width == 1 or tokens != decode(model, mel, 1, *rest)["tokens"])
            and is_steady([model.decoder], lambda: decode(model, mel, width, *rest), "tokens")
        ):
            return found
    return None


def find_steady_alignment(model: Whisper, mel: torch.Tensor) -> Json | None:
    queries = [block.cross_attn.query for block in model.decoder.blocks]
    for _ in range(ATTEMPTS):
        text = random.choices(range(END), k=12)
        if is_steady(queries, lambda: align(model, mel, text), "starts"):
            return align(model, mel, text)
    return None


def expectations(model: Whisper, mel: torch.Tensor) -> Json | None:
    """None if these weights do not give a good example of everything."""
    random.seed(0)
    decodings = []
    for setting in SETTINGS:
        if not (decoding := find_decoding(model, mel, *setting)):
            return None
        decodings.append(decoding)
    if not (alignment := find_steady_alignment(model, mel)):
        return None
    return {
        "endToken": END,
        "noSpeechToken": NO_SPEECH,
        "firstTimestamp": FIRST_TIMESTAMP,
        "maxInitialTimestamp": MAX_INITIAL_TIMESTAMP,
        "suppress": [*task(model, 1, 1, [], START_SEQUENCES[0])._get_suppress_tokens(), NO_TIMESTAMPS],
        "decodings": decodings,
        "alignment": alignment,
    }
