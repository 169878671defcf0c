"""Writes test/fixtures/gguf/tokenizers: vocabularies as llama.cpp converts them, and the ids that their originals give.

The byte-level ones are trained here behind the published pipeline of their family. "llama" and "gemma" are trained by
sentencepiece, and that library is their reference. "gemma4" is a text fixture's tokenizer.json.
"""

import io
import json
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

import sentencepiece
import transformers
from checkpoint_basics import LLAMA
from checkpoint_case import Config
from checkpoint_weights import write_json
from gguf_converter import OUTPUT, ROOT, converter
from text import CORPUS, TEXTS
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import TikTokenConverter

FOLDER = OUTPUT / "tokenizers"
SAMPLES = [*TEXTS, "It's 12345, HelloWorld's I'LL e\u0301e\u0301 a/b!/\n\n  x", "the   answer  is\n\n\nthe model"]
TEMPLATES = [
    {"name": "default", "template": "{{ bos_token }}{{ messages[0].content }}{{ eos_token }}"},
    {"name": "tool_use", "template": "tools {{ tools | tojson }} </tool_call> {{ messages[-1].content }}"},
]
Encode = Callable[[str], list[int]]


def published(tokenizer_class: type) -> Tokenizer:
    """A tokenizer with the pipeline that transformers has for a family, and no vocabulary."""
    tokenizer, original = Tokenizer(models.BPE()), tokenizer_class().backend_tokenizer
    tokenizer.normalizer, tokenizer.pre_tokenizer = original.normalizer, original.pre_tokenizer
    return tokenizer


def llama3() -> Tokenizer:
    tokenizer = Tokenizer(models.BPE(ignore_merges=True))
    words = pre_tokenizers.Split(Regex(TikTokenConverter().pattern), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([words, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.normalizer = normalizers.Sequence([])
    return tokenizer


BYTE_LEVEL = {
    "gpt-2": lambda: published(transformers.GPT2Tokenizer),
    "qwen2": lambda: published(transformers.Qwen2Tokenizer),
    "qwen35": lambda: published(transformers.Qwen3_5Tokenizer),
    "llama-bpe": llama3,
}


def convert(name: str, folder: Path, architecture: str, size: int, tokens: Config) -> None:
    sizes = {"vocab_size": size, "head_dim": 16, "eos_token_id": None}
    write_json(folder / "config.json", LLAMA | sizes | {"architectures": [architecture]})
    write_json(folder / "tokenizer_config.json", tokens | {"chat_template": TEMPLATES})
    model = converter(folder, FOLDER / f"{name}.gguf", name)
    model.set_gguf_parameters = lambda: None
    model.write_vocab()


def write_byte_level(name: str, folder: Path) -> Encode:
    tokenizer = BYTE_LEVEL[name]()
    # Trained on unsplit text, its merges cross every border that the pre-tokenizer must keep.
    splitter, tokenizer.pre_tokenizer = tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel(False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=440, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(SAMPLES, trainer)
    tokenizer.pre_tokenizer, tokenizer.decoder = splitter, decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|begin|>", "<|stop|>", "<|im_end|>", "<|end|>", "<|return|>"])
    tokenizer.add_tokens([AddedToken(tag, normalized=False) for tag in ["<think>", "</think>"]])
    tokenizer.save(str(folder / "tokenizer.json"))
    adds_bos = name == "llama-bpe"
    tokens = {"bos_token": "<|begin|>", "eos_token": "<|stop|>", "add_bos_token": adds_bos}
    tokens["tokenizer_class"] = "PreTrainedTokenizerFast"
    convert(name, folder, "Qwen2ForCausalLM", tokenizer.get_vocab_size() + 3, tokens)
    return lambda text: [tokenizer.token_to_id("<|begin|>")] * adds_bos + tokenizer.encode(text).ids


def write_sentencepiece(name: str, folder: Path) -> Encode:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        model_type="bpe",
        vocab_size=400,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        add_dummy_prefix=name == "llama",
        user_defined_symbols=["<start_of_turn>", "<end_of_turn>", "\n\n"] if name == "gemma" else [],
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    added = {3: "<start_of_turn>", 4: "<end_of_turn>", 5: "\n\n"} if name == "gemma" else {}
    tokens = {"added_tokens_decoder": {at: {"content": content} for at, content in added.items()}}
    write_json(folder / "tokenizer.json", {"added_tokens": [{"id": 1, "content": "<s>"}, {"id": 2, "content": "</s>"}]})
    convert(name, folder, f"{name.title()}ForCausalLM", 400, tokens | {"bos_token": "<s>", "eos_token": "</s>"})
    reference = sentencepiece.SentencePieceProcessor(model_proto=model.getvalue())
    return lambda text: reference.encode(text, add_bos=True)


def write_gemma4(name: str, folder: Path) -> Encode:
    shutil.copy(ROOT / "test/fixtures/text/gemma2/tokenizer.json", folder)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(["<|tool_call>", "<turn|>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    tokens = {"bos_token": "<bos>", "eos_token": "<eos>", "tokenizer_class": "PreTrainedTokenizerFast"}
    convert(name, folder, "Gemma4ForCausalLM", tokenizer.get_vocab_size(), tokens)
    return lambda text: tokenizer.encode(text).ids


def main() -> None:
    shutil.rmtree(FOLDER, ignore_errors=True)
    writers = dict.fromkeys(BYTE_LEVEL, write_byte_level) | dict.fromkeys(("llama", "gemma"), write_sentencepiece)
    ids = {}
    for name, write in (writers | {"gemma4": write_gemma4}).items():
        with tempfile.TemporaryDirectory() as scratch:
            encode = write(name, Path(scratch))
        ids[name] = [encode(text) for text in SAMPLES]
    (FOLDER / "expected.json").write_text(json.dumps({"texts": SAMPLES, "ids": ids}, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    main()
