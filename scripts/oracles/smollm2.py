"""Writes test/fixtures/smollm2/expected.json: what transformers computes with SmolLM2-135M-Instruct in float32.

A case holds `messages`, their `promptIds`, and `greedy`: 32 `ids` that ignore EOS, their `text` with any special
tokens, and `margins`, the best score minus the second best at each step, after the `repetitionPenalty`.
Its `logits` are the 20 best at some positions of the prompt, and the `logsumexp` of all.
"""

import json
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel, PreTrainedTokenizerBase

Messages = list[dict[str, str]]

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/smollm2/expected.json"
GREEDY_STEPS = 32
TOP_COUNT = 20

REPORT = """\
The village of Harrowmere stands where two slow rivers meet, and for most of its history it lived from a single \
water mill. The mill was built in 1742 by a widow named Agnes Thorley, who had inherited forty acres of marsh and a \
debt that nobody expected her to pay. She drained the marsh, sold the reeds for thatch, and cleared the debt in nine \
years.

Her grandson added a second wheel and began to grind bone for fertiliser, which made the family rich and the village \
smell. When the railway arrived in 1868, cheap flour came with it, and within a generation the mill was grinding \
only feed for cattle. It closed in 1931. During the war it stored parachute silk, and afterwards it stood empty \
while its roof fell in, one beam at a time.

In 1987 a retired teacher, Daniel Okafor, bought the ruin for one pound. He and about thirty volunteers worked on it \
every Saturday for eleven years. They cut new teeth for the gears from apple wood, dredged the pond by hand, and \
found a pair of French millstones in a garden twelve miles away, where they were serving as picnic tables.

Today the mill grinds four tonnes of wheat a month and supplies three bakeries. A small turbine beside the old wheel \
lights the village hall. The greatest worry is no longer money but water: the summers have grown drier, and last \
August the wheel stood still for twenty-three days. The trustees are now asking whether part of the old marsh should \
be flooded again, so that it can hold the winter rain."""


def user(content: str) -> dict[str, str]:
    return {"role": "user", "content": content}


PROMPTS: dict[str, Messages] = {
    "question": [user("Explain why the sky is blue.")],
    "conversation": [
        {"role": "system", "content": "You are a patient programming tutor."},
        user("What is a list in Python?"),
        {"role": "assistant", "content": "An ordered collection of values, such as [1, 2, 3]."},
        user("Write a function that returns the largest value in one."),
    ],
    "unicode": [user("Describe a café in Zürich that serves 抹茶 🍵 for 4,50 €.")],
    "long": [user(f"{REPORT}\n\nSummarize the history of the mill.")],
}


def rounded(values: torch.Tensor) -> list[float]:
    return [round(value, 5) for value in values.tolist()]


def greedy(
    model: PreTrainedModel, tokenizer: PreTrainedTokenizerBase, ids: list[int], penalty: float
) -> dict[str, Any]:
    prompt = torch.tensor([ids])
    output = model.generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        max_new_tokens=GREEDY_STEPS,
        do_sample=False,
        repetition_penalty=penalty,
        output_scores=True,
        return_dict_in_generate=True,
    )
    new_ids = output.sequences[0, len(ids) :].tolist()
    assert len(new_ids) == GREEDY_STEPS
    best = torch.cat(output.scores).topk(2).values
    return {"ids": new_ids, "text": tokenizer.decode(new_ids), "margins": rounded(best[:, 0] - best[:, 1])}


def top_logits(model: PreTrainedModel, ids: list[int]) -> list[dict[str, Any]]:
    logits = model(torch.tensor([ids])).logits[0]
    count = len(ids)
    rows = []
    for position in (0, 1, count // 4, count // 2, 3 * count // 4, count - 2, count - 1):
        top = logits[position].topk(TOP_COUNT)
        logsumexp = round(logits[position].logsumexp(-1).item(), 5)
        rows.append(
            {"position": position, "ids": top.indices.tolist(), "values": rounded(top.values), "logsumexp": logsumexp}
        )
    return rows


def main() -> None:
    torch.set_grad_enabled(False)
    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    model = AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    model.generation_config.eos_token_id = None

    def case(name: str, messages: Messages, penalty: float = 1.0) -> dict[str, Any]:
        ids = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        return {
            "name": name,
            "messages": messages,
            "repetitionPenalty": penalty,
            "promptIds": ids,
            "greedy": greedy(model, tokenizer, ids, penalty),
            "logits": top_logits(model, ids),
        }

    cases = [case(name, messages) for name, messages in PROMPTS.items()]
    cases.append(case("repetition-penalty", PROMPTS["question"], 1.3))
    assert cases[-1]["greedy"]["ids"] != cases[0]["greedy"]["ids"]
    OUTPUT.parent.mkdir(parents=True, exist_ok=True)
    OUTPUT.write_text(
        json.dumps({"model": MODEL, "cases": cases}, indent=1, ensure_ascii=False) + "\n", encoding="utf-8"
    )


if __name__ == "__main__":
    main()
