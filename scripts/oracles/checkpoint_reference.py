"""Runs transformers or mlx-lm on a tiny checkpoint, and writes expected.safetensors."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
import torch
import transformers
from checkpoint_case import VOCAB_SIZE, Config
from checkpoint_weights import auto_class, copy_weights, seed_of, write_json
from safetensors.numpy import save_file
from torch.overrides import TorchFunctionMode

Forward = Callable[[list[int]], np.ndarray]  # Ids to [tokens, vocab] logits.

GREEDY_STEPS = 12
LEAST_MARGIN = 0.1
# Between the last expert or key chosen and the first one left, in deviations of their scores: 32 roundings to float16.
LEAST_GAP = 2**-7
# Less, as the continuation cannot be drawn again token by token.
LEAST_GREEDY_GAP = 2**-9
# How many of the last tokens to draw again, when the rest are free of such ties.
REDRAWN = 2
# The embedding's first and last rows, at kept positions.
FIXED_TOKENS = {15: 0, 16: VOCAB_SIZE - 1}


def set_up() -> None:
    torch.set_grad_enabled(False)
    mx.disable_compile()
    transformers.logging.disable_progress_bar()


def transformers_model(weights: Path, config: Config) -> transformers.PreTrainedModel:
    with tempfile.TemporaryDirectory() as scratch:
        copy_weights(weights, Path(scratch))
        write_json(Path(scratch) / "config.json", config)
        model, report = auto_class(config).from_pretrained(
            scratch, dtype=torch.float32, attn_implementation="eager", output_loading_info=True
        )
    assert not report["missing_keys"], report
    return model.float()


def transformers_forward(model: torch.nn.Module) -> Forward:
    return lambda ids: model(input_ids=torch.tensor([ids]), use_cache=False).logits[0].numpy()


def mlx_forward(folder: Path, adapter: Path | None = None) -> Forward:
    model, _ = mlx_lm.utils.load_model(folder)
    if adapter:
        mlx_lm.utils.load_adapters(model, str(adapter)).eval()
    model.set_dtype(mx.float32)  # Leaves the packed integers alone.
    return lambda ids: np.array(model(mx.array([ids]))[0])


class NearTies(TorchFunctionMode):
    """Collects the positions at which a top-k was close."""

    def __init__(self, length: int, least_gap: float) -> None:
        super().__init__()
        self.least_gap = least_gap
        self.close = torch.zeros(length, dtype=torch.bool)
        self.choices = 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if func in (torch.topk, torch.Tensor.topk):
            self.choices += 1
            self.inspect(args[0], result[0].shape[-1])
        return result

    def inspect(self, scores: torch.Tensor, count: int) -> None:
        if count == scores.shape[-1]:
            return
        scores = scores.where(scores > -1e30, -torch.inf)
        ranked = scores.sort(descending=True).values
        gaps = ranked[..., count - 1] - ranked[..., count]
        close = gaps < self.least_gap * scores[scores.isfinite()].std()
        self.close |= close.reshape(len(self.close), -1).any(1)


def run_watching(forward: Forward, tokens: list[int], least_gap: float) -> tuple[np.ndarray, list[int]]:
    with NearTies(len(tokens), least_gap) as ties:
        logits = forward(tokens)
    assert ties.choices
    return logits, ties.close.nonzero().flatten().tolist()


def draw_input(random: np.random.Generator, length: int) -> list[int]:
    return [FIXED_TOKENS.get(at, token) for at, token in enumerate(random.integers(VOCAB_SIZE, size=length).tolist())]


def avoid_ties(random: np.random.Generator, forward: Forward, tokens: list[int]) -> None:
    while close := run_watching(forward, tokens, LEAST_GAP)[1]:
        at = int(random.integers(min(FIXED_TOKENS))) if close[0] in FIXED_TOKENS else close[0]
        tokens[at] = int(random.integers(VOCAB_SIZE))


def continuation(forward: Forward, tokens: list[int], chooses: bool) -> tuple[list[int], list[float]] | None:
    """The greedy tokens and their margins, unless there is a near tie."""
    greedy: list[int] = []
    margins: list[float] = []
    while len(greedy) < GREEDY_STEPS:
        ids = tokens + greedy
        gap = LEAST_GREEDY_GAP if greedy else LEAST_GAP
        logits, close = run_watching(forward, ids, gap) if chooses else (forward(ids), [])
        second, best = np.sort(logits[-1])[-2:]
        if any(at >= len(tokens) - REDRAWN for at in close) or best - second < LEAST_MARGIN:
            return None
        greedy.append(int(logits[-1].argmax()))
        margins.append(best - second)
    return greedy, margins


def write_expected(folder: Path, forward: Forward, positions: list[int], chooses: bool = False) -> list[int]:
    """Draws inputs until one continues with no near tie, and returns it."""
    random = np.random.default_rng(seed_of(folder.name))
    length = positions[-1] + 1
    tokens = draw_input(random, length)
    if chooses:
        avoid_ties(random, forward, tokens)
    while not (found := continuation(forward, tokens, chooses)):
        kept = length - REDRAWN if chooses else 0
        tokens[kept:] = draw_input(random, length)[kept:]

    greedy, margins = found
    logits = forward(tokens)[positions]
    expected = {
        "tokens": np.array(tokens, np.uint32),
        "positions": np.array(positions, np.uint32),
        "logits": logits,
        "greedy": np.array(greedy, np.uint32),
        "margins": np.array(margins, np.float32),
    }
    save_file(expected, folder / "expected.safetensors")
    print(f"{folder.name}: logits deviate by {logits.std():.2f}, the least margin is {min(margins):.3f}")
    return tokens
