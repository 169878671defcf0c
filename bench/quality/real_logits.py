"""Runs a checkpoint in transformers, in float32: a greedy reply to a question, and the logits at every position.

Writes reply.json, and logits.f32, [tokens, vocab] in the machine's byte order.
"""

import json
import sys
from pathlib import Path

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

REPLY_TOKENS = 48


def main(checkpoint: str, question: str, destination: Path) -> None:
    messages = [{"role": "user", "content": question}]
    tokenizer = AutoTokenizer.from_pretrained(checkpoint)
    prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    model = AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32).eval()
    with torch.no_grad():
        ids = model.generate(**prompt, do_sample=False, max_new_tokens=REPLY_TOKENS, repetition_penalty=1.0)
        model(ids).logits.numpy().tofile(destination / "logits.f32")
    length = prompt["input_ids"].shape[1]
    reply = {"prompt": ids[0, :length].tolist(), "tokens": ids[0, length:].tolist()}
    (destination / "reply.json").write_text(json.dumps(reply))


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], Path(sys.argv[3]))
