"""Writes test/fixtures/decoding: beam searches, scores and XTC on the tiny checkpoint llama-f32.

transformers 5 has no group beam search, so groups.json takes a second run, with an older release:

    pip install --no-deps --target old transformers==4.55.4 'tokenizers<0.22' 'huggingface_hub<1' 'kernels<0.10'
    PYTHONPATH=old python scripts/oracles/decoding.py groups
"""

import json
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import regex
import torch
import transformers
from transformers import AutoModelForCausalLM, PreTrainedModel, PreTrainedTokenizerFast

Case = dict[str, Any]  # Options of `generate`, under our names.

FIXTURES = Path(__file__).resolve().parents[2] / "test/fixtures"
EOS = 295
# A group that has ended goes on "choosing" the pad token, which later groups then pay for. So it must not be EOS.
PAD = 299
PROMPT = "The rain in the north is"
LIKELY_EOS = {"logitBias": {EOS: 3.5}}

BEAM_CASES: list[Case] = [
    *({"beams": {"width": width}} for width in (2, 3, 8, 20)),
    *({"beams": {"width": 4, "lengthPenalty": p}, **LIKELY_EOS} for p in (-1.0, 0.0, 0.6, 1.0, 2.0)),
    {"beams": {"width": 8}, "maxTokens": 30, **LIKELY_EOS},
    {"beams": {"width": 4}, "repetitionPenalty": 1.7, "maxTokens": 20},
    {"beams": {"width": 4}, "regex": "[a-z ]+", **LIKELY_EOS},
    {"beams": {"width": 3}, "regex": "[0-9]{2,4}(-[a-f]{3})+", "maxTokens": 16, **LIKELY_EOS},
    {"beams": {"width": 3}, "regex": "[0-9]{2}:[a-z]{3}"},
]
GROUP_CASES: list[Case] = [
    {"beams": {"width": 4, "groups": 2}},
    {"beams": {"width": 6, "groups": 3, "diversityPenalty": 0.4}},
    {"beams": {"width": 4, "groups": 4, "diversityPenalty": 3.0}},
    {"beams": {"width": 6, "groups": 2, "lengthPenalty": 0.5}, **LIKELY_EOS},
    {"beams": {"width": 6, "groups": 3}, **LIKELY_EOS},
]
CONTINUATIONS = [" cold", " warm and wet, as a rule.", "é", " the"]
TEXT = "It rains in the north, and the rivers of the south run dry. In winter the wind is cold; in summer it is still. " * 2
WINDOW = 32


def allowed_by(pattern: str, tokenizer: PreTrainedTokenizerFast, start: int) -> Callable[[int, torch.Tensor], list[int]]:
    pieces = {i: tokenizer.decode([i]) for i in range(len(tokenizer)) if i not in tokenizer.added_tokens_decoder}

    def allowed(_: int, ids: torch.Tensor) -> list[int]:
        text = tokenizer.decode(ids[start:])
        tokens = [i for i, piece in pieces.items() if regex.fullmatch(pattern, text + piece, partial=True)]
        return tokens + [EOS] if regex.fullmatch(pattern, text) or not tokens else tokens

    return allowed


def search(model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, case: Case) -> Case:
    case = {"maxTokens": 12} | case
    prompt = tokenizer.encode(PROMPT)
    beams = case.get("beams", {"width": 1})
    settings: dict[str, Any] = {"num_beams": beams["width"], "num_return_sequences": beams["width"]}
    if "beams" in case:
        settings |= {"length_penalty": beams.get("lengthPenalty", 1.0), "early_stopping": False}
    if "groups" in beams:
        settings |= {"num_beam_groups": beams["groups"], "diversity_penalty": beams.get("diversityPenalty", 1.0)}
    if "logitBias" in case:
        settings["sequence_bias"] = [[[token], bias] for token, bias in case["logitBias"].items()]
    if "regex" in case:
        settings["prefix_allowed_tokens_fn"] = allowed_by(case["regex"], tokenizer, len(prompt))
    output = model.generate(
        torch.tensor([prompt]),
        do_sample=False,
        max_new_tokens=case["maxTokens"],
        repetition_penalty=case.get("repetitionPenalty", 1.0),
        bad_words_ids=case.get("banned"),
        eos_token_id=EOS,
        pad_token_id=PAD,
        output_scores=True,
        return_dict_in_generate=True,
        **settings,
    )
    found = []
    for index, row in enumerate(output.sequences[:, len(prompt) :].tolist()):
        tokens = row[: row.index(EOS)] if EOS in row else row
        score = {"score": output.sequences_scores[index].item()} if "beams" in case else {}
        found.append({"tokens": tokens, "ended": EOS in row, **score})
    return {"options": case, "found": found}


def logprobs_of(model: PreTrainedModel, ids: list[int]) -> list[float]:
    """Of each token but the first."""
    rows = model(torch.tensor([ids])).logits[0, :-1].double().log_softmax(-1)
    return rows[range(len(ids) - 1), ids[1:]].tolist()


def scores(model: PreTrainedModel, tokenizer: PreTrainedTokenizerFast, prompt: list[int]) -> list[Case]:
    endings = [tokenizer.encode(text) for text in CONTINUATIONS]
    return [{"logprob": sum(logprobs_of(model, prompt + e)[-len(e) :]), "tokens": len(e)} for e in endings]


def perplexity(model: PreTrainedModel, ids: list[int], window: int) -> float:
    """The strided evaluation of transformers' guide, with the model's own loss."""
    total, scored = 0.0, 1
    for begin in range(0, len(ids), window // 2):
        inputs = torch.tensor([ids[begin : begin + window]])
        labels = inputs.clone()
        labels[:, : scored - begin] = -100
        end = begin + inputs.shape[1]
        total += model(inputs, labels=labels).loss.item() * (end - scored)
        scored = end
        if end == len(ids):
            break
    return math.exp(total / (len(ids) - 1))


def xtc(model: PreTrainedModel, prompt: list[int]) -> list[Case]:
    # Imported here, since mlx-lm needs transformers 5.
    import mlx.core as mx
    from mlx_lm.sample_utils import apply_xtc

    mx.disable_compile()
    logits = model(torch.tensor([prompt])).logits[0, -1]
    logits[EOS] = logits.max() - 0.1
    bias = (logits[EOS] - model(torch.tensor([prompt])).logits[0, -1, EOS]).item()
    shares = logits.softmax(-1).sort(descending=True).values
    cases = []
    for rank in (1, 3, 6):
        threshold = (shares[rank - 1 : rank + 1].mean()).item()
        kept = apply_xtc(mx.array(logits.numpy())[None], 1.0, threshold, [EOS])[0].tolist()
        removed = [token for token, logit in enumerate(kept) if logit == -math.inf]
        cases.append({"logitBias": {EOS: bias}, "threshold": threshold, "removed": removed})
    return cases


def write(name: str, value: Any) -> None:
    (FIXTURES / "decoding").mkdir(exist_ok=True)
    (FIXTURES / "decoding" / name).write_text(json.dumps(value, separators=(",", ":")) + "\n")


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    model = AutoModelForCausalLM.from_pretrained(FIXTURES / "models/llama-f32").eval()
    tokenizer = PreTrainedTokenizerFast.from_pretrained(FIXTURES / "models/tokenizer")
    if sys.argv[1:] == ["groups"]:
        write("groups.json", [search(model, tokenizer, case) for case in GROUP_CASES])
        return

    prompt = tokenizer.encode(PROMPT)
    cases = list(BEAM_CASES)
    for case in ({}, {"beams": {"width": 4}}):
        free = search(model, tokenizer, case)["found"][0]["tokens"]
        cases += [case | {"banned": runs} for runs in ([free[2:3]], [free[1:4], free[5:7]], [prompt[-2:] + free[:1]])]
    chat = tokenizer.apply_chat_template([{"role": "user", "content": PROMPT}], add_generation_prompt=True)
    ids = tokenizer.encode(TEXT)
    expected = {
        "prompt": PROMPT,
        "searches": [search(model, tokenizer, case) for case in cases],
        "continuations": CONTINUATIONS,
        "scores": {"raw": scores(model, tokenizer, prompt), "chat": scores(model, tokenizer, chat["input_ids"])},
        "text": TEXT,
        "perplexities": [{"window": w, "perplexity": perplexity(model, ids, w)} for w in (1024, WINDOW, WINDOW + 5)],
        "xtc": xtc(model, prompt),
    }
    write("expected.json", expected)


if __name__ == "__main__":
    main()
