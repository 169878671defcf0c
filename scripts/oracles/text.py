"""Writes the tiny tokenizers in test/fixtures/text, and what transformers makes of them and of SmolLM2.

    python scripts/oracles/text.py

Tokenizers are opened as PreTrainedTokenizerFast, which obeys tokenizer.json. AutoTokenizer rebuilds the pipeline from
the class name instead, and so loses the digit splitting that SmolLM2's file asks for.
"""

import json
import random
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from jinja2 import TemplateError
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast
from transformers.utils.chat_template_utils import render_jinja_template

FIXTURES = Path(__file__).resolve().parents[2] / "test/fixtures/text"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
Json = dict[str, Any]

CORPUS = [
    "The user asks the assistant what the weather is, and the model answers in one short line.",
    "You are a helpful system. Count 1, 2, 3, 4, 5 and then think  about   the answer.\n\n",
    "Hello there, café <s> </s> [INST] [/INST] <|> _ a森",
] * 4
WORDS = r"(?i:'s|'t|'re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"

TEXTS = [
    "",
    "Hello there",
    "  two spaces, a tab\tand CRLF\r\n",
    "Steps:\n\n1. add  12345",
    "鬱蒼とした森",
    "👨‍👩‍👧‍👦 👍🏽 a\u0308",
    "\ufeffBOM, NUL \0 and ▁",
    "<think>a < b</think>",
]
TOOL = {"name": "forecast", "description": "Météo, in km/h <now>", "parameters": {"zone": {}, "area": [1, 2.5, None]}}


def turns(*pairs: str) -> list[Json]:
    return [{"role": role, "content": content} for role, content in zip(pairs[::2], pairs[1::2])]


CHATS: dict[str, Json] = {
    "one question": {"messages": turns("user", "Hello there")},
    "system message": {"messages": turns("system", " Be brief.\n", "user", "Why?")},
    "several turns": {"messages": turns("user", "\x85 a < b\ufeff\n", "assistant", " 森 👍🏽 ", "user", "\n\n1. Go")},
    "empty content": {"messages": turns("user", "")},
    "two users": {"messages": turns("user", "One", "user", "Two")},
    "tool result": {"messages": turns("user", "Weather?", "tool", '{"é": "a/b\n"}')},
    "tools": {"messages": turns("user", "Weather?"), "templateArgs": {"tools": [TOOL]}},
    "no thinking": {"messages": turns("user", "Quick"), "templateArgs": {"enable_thinking": False}},
    "old thinking": {"messages": turns("user", "A", "assistant", "<think>\nhm\n</think>\n\n B", "user", "C")},
    "continued": {"messages": turns("user", "Count", "assistant", "1, 2, "), "continue": True},
    "continued reasoning": {
        "messages": [*turns("user", "Count"), {"role": "assistant", "content": "One", "reasoning": "\n hm \n"}],
        "continue": True,
    },
}

SNIPPET_VARIABLES = {
    "text": "\n\x1c a😀\ufeff \n",
    "data": {"b": [1, 2.5, 1e-7, True, None, [], {}], "Z": "é\"'\\/\n\x7f😀", "a": "it's"},
}
SNIPPETS = [
    "{{ text.strip() }}|{{ text.lstrip('\\n') }}|{{ text.rstrip(' \\n\ufeff😀') }}|{{ text | trim }}|{{ no | trim }}",
    "{{ text | length }} {{ data | length }} {{ no | length }} {{ data.b | count }}",
    "{{ data | tojson }} {{ 1.0 | tojson }}",
    "{{ data | tojson(indent=2) }} {{ data.b | tojson(indent=0) }}",
    "{{ data | tojson(ensure_ascii=true, sort_keys=true, separators=(',', ':')) }}",
    "{{ data }} {{ data.b | string }} {{ true }} {{ none }} {{ 'x' ~ false ~ none ~ no }} {{ (1, 'a') }}",
    "{{ '' == 0 }} {{ '1' == 1 }} {{ no == none }} {{ [1] == [1] }} {{ {'a': 1} != {'a': 1} }} {{ no in [1] }}",
    "{{ data is iterable }} {{ 3 is iterable }} {{ none is not iterable }} {{ '-' * 3 }} {{ dict(a=[1]) }}",
    "{% for i in range(5) %}a{% if i == 1 %}b{% continue %}{% elif i == 3 %}c{% break %}{% endif %}{{ i }}{% endfor %}.",
    "{% for i in range(3, 0, -1) %}{{ i }}{% continue %}{% endfor %}{% for i in [] %}{% else %}none{% endfor %}",
    "{% macro m(x) %}<{{ x }}{{ kwargs }}>{% endmacro %}{{ m(1, y=2) }}{% set s %} {{ m(2) }}{% endset %}{{ s | trim }}",
    "{{ data.b | upper }} {{ no | upper }} {{ 'É' | lower }} {{ data[no] is defined }} {{ dict(data, a=1, c=2) }}",
    "{% for x in no %}x{% endfor %}{% for k, v in no | items %}x{% endfor %}{{ [2, 1, 3] | min }}{{ ['a', 'B'] | max }}",
    "{{ data.keys() | reject('in', ['Z']) | list }} {{ data.b | select('none') | list }} {{ ['a', 'A'] | unique | list }}",
    "{% set d = {'items': 1, 'get': 2} %}{% for k, v in d.items() %}{{ k }}{{ d.get(k) }}{% endfor %}{{ d['items'] }}",
    "  {% if true %}\r\n  a\r\n  {# note #}\r\n  {% endif %}\r\nb\r\n",
]


def byte_level(controls: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(WORDS), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=320, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.add_special_tokens(controls)
    return tokenizer


def sentencepiece(controls: list[str], scheme: str) -> Tokenizer:
    """`scheme` is Metaspace's prepend_scheme, or "legacy" for the Prepend normalizer that came before it."""
    trained = Tokenizer(models.BPE())
    trained.pre_tokenizer = pre_tokenizers.Metaspace()
    corpus = [line.replace("<s> </s>", "< / >") for line in CORPUS]
    trained.train_from_iterator(corpus, trainers.BpeTrainer(vocab_size=100, show_progress=False))
    model = json.loads(trained.to_str())["model"]
    pieces = ["<unk>", *controls, *(f"<0x{byte:02X}>" for byte in range(256)), *model["vocab"], "▁▁"]
    merges = [*map(tuple, model["merges"]), ("▁", "▁")]
    vocab = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.BPE(vocab, merges, unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    if scheme == "legacy":
        tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    else:
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    tokenizer.decoder = decoders.Sequence(steps if scheme == "never" else [*steps, decoders.Strip(" ", 1)])
    tokenizer.add_special_tokens(["<unk>", *controls])
    return tokenizer


def save(name: str, tokenizer: Tokenizer, template: str, bos: str | None, eos: str) -> Path:
    if bos:
        special_tokens = [(bos, tokenizer.token_to_id(bos))]
        tokenizer.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=special_tokens)
    folder = FIXTURES / name
    folder.mkdir(exist_ok=True)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    source = (FIXTURES / "templates" / f"{template}.jinja").read_text()
    config = {"bos_token": bos, "eos_token": eos, "chat_template": source}
    (folder / "tokenizer_config.json").write_text(json.dumps(config) + "\n")
    return folder


def make_folders() -> list[Path]:
    llama = byte_level(["<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"])
    qwen = byte_level(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    qwen.normalizer = normalizers.NFC()
    qwen.add_tokens([AddedToken(tag, normalized=False) for tag in ["<think>", "</think>"]])
    gemma = sentencepiece(["<bos>", "<eos>", "<start_of_turn>", "<end_of_turn>"], "never")
    metaspace = sentencepiece(["<s>"], "always")
    metaspace.add_special_tokens([AddedToken("</s>", lstrip=True, rstrip=True)])
    metaspace.decoder = decoders.Sequence([decoders.Metaspace(), decoders.ByteFallback()])
    return [
        save("llama3", llama, "llama3", "<|begin_of_text|>", "<|eot_id|>"),
        save("qwen3", qwen, "qwen3", None, "<|im_end|>"),
        save("gemma2", gemma, "gemma2", "<bos>", "<eos>"),
        save("prepend", sentencepiece(["<s>", "</s>"], "legacy"), "mistral", "<s>", "</s>"),
        save("metaspace-first", sentencepiece(["<s>", "</s>"], "first"), "mistral", "<s>", "</s>"),
        save("metaspace-always", metaspace, "mistral", "<s>", "</s>"),
    ]


def chat_case(tokenizer: PreTrainedTokenizerFast, chat: Json) -> Json:
    continued = chat.get("continue", False)
    arguments = {"date_string": "1 May 2031", **chat.get("templateArgs", {})}
    arguments |= {"add_generation_prompt": not continued, "continue_final_message": continued}
    try:
        return {
            "text": tokenizer.apply_chat_template(chat["messages"], tokenize=False, **arguments),
            "ids": tokenizer.apply_chat_template(chat["messages"], tokenize=True, return_dict=False, **arguments),
        }
    except TemplateError as error:
        return {"refusal": str(error)}


def expectations(folder: Path) -> Json:
    tokenizer = PreTrainedTokenizerFast.from_pretrained(folder)
    texts = [*TEXTS, f"a {tokenizer.eos_token} b{tokenizer.eos_token}c"]
    encoded = [tokenizer.encode(text) for text in texts]
    rng = random.Random(0)
    noise = [[rng.randrange(len(tokenizer) + 8) for _ in range(rng.randrange(1, 9))] for _ in range(25)]
    return {
        "controls": {token.content: id for id, token in tokenizer.added_tokens_decoder.items() if token.special},
        "raw": [{"text": text, "ids": ids} for text, ids in zip(texts, encoded)],
        "streamed": [tokenizer.decode(ids, skip_special_tokens=True) for ids in encoded],
        "decoded": [{"ids": ids, "text": tokenizer.decode(ids)} for ids in encoded + noise],
        "chats": {name: chat_case(tokenizer, chat) for name, chat in CHATS.items()},
    }


def render_snippet(source: str) -> str:
    return render_jinja_template([[]], chat_template=source, **SNIPPET_VARIABLES)[0][0]


def main() -> None:
    folders = {folder.name: folder for folder in make_folders()}
    folders[SMOLLM] = Path(snapshot_download(SMOLLM, allow_patterns=["tokenizer*.json", "special_tokens_map.json"]))
    expected = {
        "chats": CHATS,
        "tokenizers": {name: expectations(folder) for name, folder in folders.items()},
        "snippetVariables": SNIPPET_VARIABLES,
        "snippets": [{"source": source, "text": render_snippet(source)} for source in SNIPPETS],
    }
    (FIXTURES / "expected.json").write_text(json.dumps(expected, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
