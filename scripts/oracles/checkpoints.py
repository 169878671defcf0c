"""Writes test/fixtures/models: tiny random checkpoints, and what transformers or mlx-lm computes from them.

Each folder holds config.json, weights (or `base`, naming the folder whose weights it uses) and expected.safetensors:

    tokens     uint32  [150]               the input (300 tokens for a model with a sliding window)
    positions  uint32  [12]                the positions whose logits are kept
    logits     float32 [positions, vocab]
    greedy     uint32  [12]                the continuation, ignoring EOS
    margins    float32 [12]                the best logit minus the second best, at each of those steps

Give the names of the cases to write, or none for all. They are listed in checkpoint_basics.py and
checkpoint_families.py.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import checkpoint_basics
import checkpoint_families
import mlx_lm
import numpy as np
import torch
import transformers
from checkpoint_case import EOS_ID, VOCAB_SIZE, Case, Config, merged
from checkpoint_reference import mlx_forward, set_up, transformers_forward, transformers_model, write_expected
from checkpoint_weights import copy_weights, seed_of, write_json, write_random_checkpoint
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/models"
CASES = checkpoint_basics.CASES | checkpoint_families.CASES

# The least that a mistake must move some logit by.
SENSITIVITY = 0.25
# The most that mlx-lm's logits may differ from transformers' before it quantizes.
AGREEMENT = 0.002

MERGES = [
    tuple(pair.split("+"))
    for pair in (
        "Ġ+t h+e Ġ+a i+n Ġt+he e+r o+n r+e Ġ+s a+t Ġ+w Ġ+o e+n i+s o+r e+s i+t a+n in+g Ġo+f "
        "Ġt+o n+d Ġa+nd l+l o+u e+d a+r Ġ+c Ġ+b Ġ+m u+s us+er s+t a+s l+e Ġ+in Ġ+is Ã+©"
    ).split()
]
SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

SAMPLER_CASES: list[Config] = [
    {"temperature": 1.0},
    {"temperature": 0.5},
    {"temperature": 1.0, "top_k": 5},
    {"temperature": 1.0, "top_p": 0.8},
    {"temperature": 1.0, "min_p": 0.1},
    {"temperature": 1.7, "top_p": 0.6},
    {"temperature": 0.7, "min_p": 0.05},
    {"temperature": 1.3, "top_k": 12, "top_p": 0.7},
    {"temperature": 2.0, "top_k": 30, "top_p": 0.9, "min_p": 0.2},
    {"temperature": 1.0, "top_k": 1000, "top_p": 0.01},
]


def write_tokenizer() -> None:
    pieces = sorted(pre_tokenizers.ByteLevel.alphabet()) + [left + right for left, right in MERGES]
    tokenizer = Tokenizer(models.BPE({piece: i for i, piece in enumerate(pieces)}, MERGES))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(SPECIAL_TOKENS)
    assert tokenizer.token_to_id("<|im_end|>") == EOS_ID < VOCAB_SIZE - 1
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": CHAT_TEMPLATE}
    write_json(OUTPUT / "tokenizer/tokenizer_config.json", config)
    tokenizer.save(str(OUTPUT / "tokenizer/tokenizer.json"))


def write_float_case(name: str, case: Case) -> None:
    folder, weights = OUTPUT / name, OUTPUT / (case.base or name)
    if case.base:
        write_json(folder / "config.json", case.config)
        (folder / "base").write_text(case.base)
    else:
        write_random_checkpoint(folder, name, case)
    forward = transformers_forward(transformers_model(weights, case.config))
    tokens = write_expected(folder, forward, case.positions, case.chooses)

    for mistake in case.mistakes:
        wrong = transformers_forward(transformers_model(weights, merged(case.config, mistake)))
        change = np.abs(wrong(tokens) - forward(tokens))[case.positions].max()
        print(f"  {mistake} moves a logit by {change:.2f}")
        assert change > SENSITIVITY, f"{name} would not reveal {mistake}"


def write_converted_case(name: str, case: Case) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "source"
        write_random_checkpoint(source, name, case)
        tokens = list(range(case.positions[-1] + 1))
        expected = transformers_forward(transformers_model(source, case.config))(tokens)
        difference = np.abs(mlx_forward(source)(tokens) - expected).max()
        print(f"{name}: mlx-lm differs from transformers by {difference:.5f}")
        assert difference < AGREEMENT

        shutil.copytree(OUTPUT / "tokenizer", source, dirs_exist_ok=True)
        for step, conversion in enumerate(case.conversions):
            converted = Path(scratch) / str(step)
            mlx_lm.convert(str(source), str(converted), **conversion)
            source = converted
        copy_weights(source, OUTPUT / name)
        shutil.copy(source / "config.json", OUTPUT / name)
    write_expected(OUTPUT / name, mlx_forward(OUTPUT / name), case.positions)


def write_samplers() -> None:
    # In the order in which `generate` applies them.
    warpers = {
        "temperature": transformers.TemperatureLogitsWarper,
        "top_k": transformers.TopKLogitsWarper,
        "top_p": transformers.TopPLogitsWarper,
        "min_p": transformers.MinPLogitsWarper,
    }
    logits = 2 * torch.randn(1, 64, generator=torch.Generator().manual_seed(seed_of("samplers")))
    cases = []
    for settings in SAMPLER_CASES:
        scores = logits
        for key, warper in warpers.items():
            if key in settings:
                scores = warper(settings[key])(None, scores)
        cases.append(settings | {"probabilities": scores.softmax(-1)[0].tolist()})
    write_json(OUTPUT / "samplers.json", {"logits": logits[0].tolist(), "cases": cases})


def main(names: list[str]) -> None:
    set_up()
    if not names:
        shutil.rmtree(OUTPUT, ignore_errors=True)
        write_tokenizer()
        write_samplers()
    for name in names or CASES:
        case = CASES[name]
        shutil.rmtree(OUTPUT / name, ignore_errors=True)
        (write_converted_case if case.conversions else write_float_case)(name, case)


if __name__ == "__main__":
    main(sys.argv[1:])
