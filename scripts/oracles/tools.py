"""Writes what transformers renders with the small tool templates in test/fixtures/tools.

    python scripts/oracles/tools.py

A reply is what a template writes for an assistant's message after the prompt, up to the first stop token.
"""

import json
from pathlib import Path
from typing import Any

from transformers.utils.chat_template_utils import render_jinja_template

FIXTURES = Path(__file__).resolve().parents[2] / "test/fixtures/tools"
Json = dict[str, Any]

CHATML = "<|im_end|> <|im_start|>"
QWEN = "<think> </think> <tool_call> </tool_call>"
MISTRAL = "</s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] [/TOOL_RESULTS] [TOOL_CALLS]"
GLM = ("<|user|> <|observation|> <|system|> <|assistant|>", 2, f"{QWEN} <arg_key> </arg_key> <arg_value> </arg_value>")
# Control tokens, how many of the first are stop tokens, and other added tokens.
TOKENS = {
    "hermes": (CHATML, 1, QWEN),
    "qwen-xml": (CHATML, 1, QWEN),
    "llama3": ("<|eot_id|> <|start_header_id|> <|end_header_id|> <|python_tag|>", 1, ""),
    "mistral": (f"{MISTRAL} [ARGS] [THINK] [/THINK]", 1, ""),
    "mistral-list": (MISTRAL, 1, ""),
    "granite": ("<|end_of_text|> <|start_of_role|> <|end_of_role|> <|tool_call|>", 1, ""),
    "gemma4": ('<turn|> <|turn> <|tool_call> <tool_call|> <|"|> <|channel> <channel|>', 1, ""),
    "glm": GLM,
    "glm-lines": GLM,
    "minicpm": (f"{CHATML} <function </function> <param </param>", 1, ""),
    "harmony": ("<|return|> <|call|> <|start|> <|end|> <|channel|> <|message|> <|constrain|>", 2, ""),
    "generic": (CHATML, 1, ""),
}
IGNORE_CALLS = {"granite", "generic"}
ONE_CALL = {"llama3", "harmony"}

TEXT = {"type": ["string", "null"]}
PROPERTIES = {
    "zone": {"type": "string"},
    "area": {"type": "number"},
    "day": TEXT,
    "code": TEXT,
    "flag": TEXT,
    "items": {"type": "array", "items": {"type": "object"}},
}
TOOLS = [
    {"name": "get_weather", "description": "Météo, in km/h", "parameters": {"type": "object", "properties": PROPERTIES}},
    {"name": "get", "description": "The time", "parameters": {"type": "object", "properties": {}}},
]
ARGUMENTS = {
    "zone": ' a "b" {c} <d> \\\n森 👍🏽 ',
    "area": -2.5,
    "day": "2031-02-03",
    "code": "007",
    "flag": "true",
    "items": [{"a": [1, True, None], "b": "}"}, {}],
}
CALLS = [
    {"id": "call00001", "name": "get_weather", "arguments": ARGUMENTS},
    {"id": "call00002", "name": "get", "arguments": {}},
]
QUESTION = {"role": "user", "content": "Weather?"}
REPLIES: dict[str, Json] = {
    "answer": {"content": "It is 3 < 4,\n\n  [mild]."},
    "reasoned answer": {"content": "Mild.", "reasoning": "Look < up.\n\nThen say."},
    "call": {"content": "", "toolCalls": CALLS[:1]},
    "reasoned call": {"content": "", "reasoning": "Ask.", "toolCalls": CALLS[1:]},
    "two calls": {"content": "", "toolCalls": CALLS},
}


def converted(message: Json) -> Json:
    turn = {"role": "assistant", "content": message["content"]}
    if "reasoning" in message:
        turn |= {"thinking": message["reasoning"], "reasoning_content": message["reasoning"]}
    if "toolCalls" in message:
        turn["tool_calls"] = [
            {"id": call["id"], "type": "function", "function": {"name": call["name"], "arguments": call["arguments"]}}
            for call in message["toolCalls"]
        ]
    return turn


def family(name: str) -> Json:
    source = (FIXTURES / f"{name}.jinja").read_text()
    controls, stops, added = TOKENS[name]
    tools = [{"type": "function", "function": tool} for tool in TOOLS]

    def render(messages: list[Json], **variables: Any) -> str:
        return render_jinja_template([messages], tools=tools, chat_template=source, **variables)[0][0]

    def reply(message: Json) -> str | None:
        calls = len(message.get("toolCalls", []))
        if (calls and name in IGNORE_CALLS) or (calls > 1 and name in ONE_CALL):
            return None
        text = render([QUESTION, converted(message)])
        if message.get("reasoning", "") not in text:
            return None
        assert text.startswith(thinking), name
        text = text.removeprefix(thinking)
        for stop in controls.split()[:stops]:
            text = text.split(stop)[0]
        return text

    thinking = render([QUESTION], add_generation_prompt=True, enable_thinking=True)
    result = {"role": "tool", "content": "Sunny", "tool_call_id": CALLS[0]["id"], "name": CALLS[0]["name"]}
    history = [QUESTION, converted(REPLIES["call"]), result]
    return {
        "controls": controls.split(),
        "stops": stops,
        "added": added.split(),
        "offer": render([QUESTION], add_generation_prompt=True),
        "history": None if name in IGNORE_CALLS else render(history, add_generation_prompt=True),
        "replies": {title: text for title, message in REPLIES.items() if (text := reply(message))},
    }


def main() -> None:
    expected = {"tools": TOOLS, "replies": REPLIES, "families": {name: family(name) for name in TOKENS}}
    (FIXTURES / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
