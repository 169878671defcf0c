"""Writes test/fixtures/encoders: tiny random embedders and rerankers, and what sentence-transformers makes of them.

Beside each checkpoint, expected.json holds `output`, `labelTokens` and `dense` as the addon takes them, `maxTokens`
and `cases`. A case has its input (`text`, and `role`, or `query` and `instruction`), and:

    tokens       the ids, truncated, with the special tokens
    firstLength  how many of them are of type 0
    skipped      how many of them a mean leaves out
    raw          the output before normalising, or before the sigmoid
    count        an embedder's tokens before truncation
    vector       an embedder's result
    score        a reranker's result

It also writes test/fixtures/retrieval.json: the results of some published models.
"""

import json
import random
import shutil
import string
import tempfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import Dense, Normalize, Pooling, Transformer
from tokenizers import pre_tokenizers, processors
from transformers import AutoConfig, PreTrainedTokenizerBase

Config = dict[str, Any]

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/encoders"
MAX_TOKENS = 300
# Gives attention scores a deviation above 2: peaked enough for positions to matter.
QUERY_KEY_GAIN = 1.5
WORDS = "the and of to in is a that yes no river stone light water bird winter open query answer only can be".split()
CHARACTERS = string.ascii_lowercase + string.digits + ".,:?!'-<>[]|/ABCHTé東京"

INSTRUCTION = "Given a web search query, retrieve relevant passages that answer the query"
JUDGE_TEMPLATE = (
    "{% macro part(role) %}{{ messages | selectattr('role', 'eq', role) | map(attribute='content') | join }}"
    "{% endmacro %}<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
    'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
    f"<Instruct>: {{{{ part('system') or '{INSTRUCTION}' }}}}\n<Query>: {{{{ part('query') }}}}\n"
    "<Document>: {{ part('document') }}<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n\n"
)


def prose(words: int) -> str:
    choose = random.Random(words).choice
    return " ".join(choose(WORDS) + choose(["", "", "", "", "s", ","]) for _ in range(words))


TEXTS = ["", "a", "The River is open.", "  Café in 東京?\n\tYes 🙂  no ", prose(30), prose(110), prose(400)]
PAIRS = [
    ("water", ""),
    ("Is the river open?", "The river is open in winter, yes."),
    (" Café 東京 ", prose(90)),
    ("a bird", prose(400)),
    (prose(350), "a stone"),
    (prose(350), prose(400)),
    (prose(400), prose(350)),
]

REAL_EMBEDDERS = [
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-mpnet-base-v2",
    "intfloat/e5-small-v2",
    "ibm-granite/granite-embedding-small-english-r2",
]
REAL_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
REAL_QUERY = "How long should I boil an egg?"
REAL_TEXTS = [
    "Eggs",
    "Seven minutes in boiling water gives an egg a soft yolk, and ten a firm one.",
    "  Naïve CAFÉ owners in 東京 pay ¥1,200 🙂\n\n\tdef boil(egg):        return egg  ",
    " ".join(f"On day {day} the keeper of the lighthouse counted {day * 7} ships." for day in range(45)),
]


def numbered(tokens: list[str]) -> dict[str, int]:
    return {token: index for index, token in enumerate(dict.fromkeys(tokens))}


def word_pieces(special: list[str]) -> dict[str, int]:
    return numbered([*special, *CHARACTERS, *(f"##{letter}" for letter in string.ascii_lowercase), *WORDS])


def byte_pairs(first: list[str]) -> Config:
    words = [f"Ġ{word}" for word in WORDS] + ["yes", "no"]
    merges = list(dict.fromkeys((word[:end], word[end]) for word in words for end in range(1, len(word))))
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    return {"vocab": numbered([*first, *alphabet, *map("".join, merges)]), "merges": merges}


def make_tokenizer(case: "Case") -> PreTrainedTokenizerBase:
    family = case.config["model_type"]
    bert_special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    roberta_special = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    if family == "bert":
        return transformers.BertTokenizer(word_pieces(bert_special), do_lower_case=not case.lower_case)
    if family == "mpnet":
        return transformers.MPNetTokenizer(word_pieces([*roberta_special, "[UNK]"]))
    if family == "roberta":
        return transformers.RobertaTokenizer(**byte_pairs(roberta_special))
    if family == "xlm-roberta":
        pieces = [*(f"▁{word}" for word in WORDS), "▁", *CHARACTERS]
        scored = [(piece, -3 - index / 16) for index, piece in enumerate(pieces)]
        return transformers.XLMRobertaTokenizer([(token, 0.0) for token in roberta_special] + scored)
    if family == "modernbert":
        backend = transformers.GPT2Tokenizer(**byte_pairs(bert_special), unk_token=None, bos_token=None, eos_token=None)
        backend = backend.backend_tokenizer
        frame = [("[CLS]", 2), ("[SEP]", 3)]
        backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", "[CLS] $A [SEP] $B [SEP]", frame)
        names = {f"{token[1:-1].lower()}_token": token for token in bert_special}
        return transformers.TokenizersBackend(tokenizer_object=backend, **names)
    tokenizer = transformers.Qwen2Tokenizer(**byte_pairs(["<|endoftext|>"]))
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>"], special_tokens=True)
    tokenizer.add_tokens(["<think>", "</think>"])
    if case.output == "last":
        ending = processors.TemplateProcessing("$A <|endoftext|>", "$A $B <|endoftext|>", [("<|endoftext|>", 0)])
        tokenizer.backend_tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), ending])
    else:
        tokenizer.chat_template = JUDGE_TEMPLATE
    return tokenizer


@dataclass
class Case:
    output: str
    config: Config
    dense: list[Config] = field(default_factory=list)
    normalize: bool = True
    prompts: dict[str, str] = field(default_factory=dict)
    include_prompt: bool = True
    # Writes the files in the spelling of sentence-transformers 2. Only that has lower-casing.
    older_files: bool = False
    lower_case: bool = False


def sized(family: str, hidden: int, **rest: Any) -> Config:
    sizes = {"hidden_size": hidden, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    return {"model_type": family, "max_position_embeddings": MAX_TOKENS + 2} | sizes | rest


def modernbert(**rest: Any) -> Config:
    ids = {"pad_token_id": 0, "cls_token_id": 2, "sep_token_id": 3, "bos_token_id": 2, "eos_token_id": 3}
    return sized("modernbert", 32, num_hidden_layers=3, global_attn_every_n_layers=2, **ids, **rest)


def qwen3(**rest: Any) -> Config:
    return sized("qwen3", 32, num_key_value_heads=1, head_dim=32, pad_token_id=0, tie_word_embeddings=True) | rest


# Large enough to show if it is ignored.
EPSILON = 4e-3
ONE_TYPE: Config = {"type_vocab_size": 1, "layer_norm_eps": 1e-5}
BIASES: Config = {"attention_bias": True, "mlp_bias": True, "norm_bias": True, "classifier_bias": True}
TWO_DENSE = [
    {"inputs": 32, "outputs": 64, "bias": True, "tanh": True},
    {"inputs": 64, "outputs": 24, "bias": False, "tanh": False},
]
CASES = {
    "bert-mean": Case("mean", sized("bert", 64), older_files=True),
    "bert-cls-dense": Case(
        "cls", sized("bert", 32, layer_norm_eps=EPSILON), TWO_DENSE, older_files=True, lower_case=True
    ),
    "roberta-mean": Case("mean", sized("roberta", 32, intermediate_size=96, **ONE_TYPE), normalize=False),
    "xlm-roberta-prompts": Case(
        "mean",
        sized("xlm-roberta", 32, **ONE_TYPE),
        prompts={"query": "query: ", "document": "the answer is: "},
        include_prompt=False,
    ),
    "mpnet-mean": Case("mean", sized("mpnet", 32)),
    "modernbert-mean": Case("mean", modernbert(local_attention=128, norm_eps=EPSILON)),
    "modernbert-cls": Case("cls", modernbert(local_attention=16, **BIASES), normalize=False),
    "qwen3-last": Case("last", qwen3(), prompts={"query": "Instruct: answer\nQuery:", "document": ""}),
    "bert-reranker": Case("classifier", sized("bert", 32)),
    "roberta-reranker": Case("classifier", sized("roberta", 32, **ONE_TYPE)),
    "xlm-roberta-reranker": Case("classifier", sized("xlm-roberta", 32, **ONE_TYPE)),
    "mpnet-reranker": Case("classifier", sized("mpnet", 32)),
    "modernbert-reranker": Case("classifier", modernbert(local_attention=16, classifier_pooling="mean")),
    "modernbert-cls-reranker": Case("classifier", modernbert(local_attention=128, classifier_pooling="cls", **BIASES)),
    "qwen3-classifier": Case("classifier", qwen3()),
    "qwen3-reranker": Case("tokens", qwen3()),
}


def randomize(model: torch.nn.Module) -> None:
    for name, weight in model.named_parameters():
        if weight.ndim == 1:
            weight.normal_(0 if name.endswith("bias") else 1, 0.25)
        elif "embeddings" in name or "relative_attention_bias" in name:
            weight.normal_(0, 1)
        else:
            peaked = any(part in name for part in (".query.", ".key.", ".q.", ".k.", "Wqkv"))
            weight.normal_(0, (QUERY_KEY_GAIN if peaked else 1) / weight.shape[1] ** 0.5)


def write_json(path: Path, value: Any, indent: int | None = 2) -> None:
    path.write_text(json.dumps(value, indent=indent, ensure_ascii=False) + "\n")


def write_base(folder: str, case: Case) -> None:
    tokenizer = make_tokenizer(case)
    tokenizer.model_max_length = MAX_TOKENS
    labels = {"num_labels": 1} if case.output == "classifier" else {}
    config = AutoConfig.for_model(**case.config, **labels, vocab_size=len(tokenizer))
    heads = {"classifier": transformers.AutoModelForSequenceClassification, "tokens": transformers.AutoModelForCausalLM}
    model = heads.get(case.output, transformers.AutoModel).from_config(config)
    randomize(model)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def assemble_embedder(base: str, case: Case) -> SentenceTransformer:
    mode = "lasttoken" if case.output == "last" else case.output
    modules = [Transformer(base), Pooling(case.config["hidden_size"], mode, case.include_prompt)]
    for layer in case.dense:
        activation = torch.nn.Tanh() if layer["tanh"] else None
        modules.append(Dense(layer["inputs"], layer["outputs"], layer["bias"], activation))
        randomize(modules[-1])
    return SentenceTransformer(modules=modules + [Normalize()] * case.normalize, prompts=case.prompts, device="cpu")


def respell(folder: Path, case: Case) -> None:
    modules = json.loads((folder / "modules.json").read_text())
    for module in modules:
        module["type"] = "sentence_transformers.models." + module["type"].split(".")[-1]
        if module["type"].endswith("Normalize"):
            shutil.rmtree(folder / module["path"])
    write_json(folder / "modules.json", modules)
    transformer = {"max_seq_length": MAX_TOKENS - 9, "do_lower_case": case.lower_case}
    write_json(folder / "sentence_bert_config.json", transformer)
    write_json(folder / "config_sentence_transformers.json", {"__version__": {"sentence_transformers": "2.0.0"}})
    pooling = {
        "word_embedding_dimension": case.config["hidden_size"],
        "pooling_mode_cls_token": case.output == "cls",
        "pooling_mode_mean_tokens": case.output == "mean",
        "pooling_mode_max_tokens": False,
        "pooling_mode_mean_sqrt_len_tokens": False,
    }
    write_json(folder / "1_Pooling/config.json", pooling)


def rounded(values: torch.Tensor, digits: int = 7) -> list[float]:
    return [float(f"{value:.{digits}g}") for value in values.flatten().tolist()]


def inputs_of(features: Config) -> Config:
    tokens = features["input_ids"][0].tolist()
    second = int(features["token_type_ids"].sum()) if "token_type_ids" in features else 0
    return {"tokens": tokens, "firstLength": len(tokens) - second, "skipped": 0}


def expect_vectors(folder: Path, case: Case) -> Config:
    model = SentenceTransformer(str(folder), device="cpu", model_kwargs={"dtype": torch.float32}).eval()
    encoders = {None: model.encode, "query": model.encode_query, "document": model.encode_document}
    cases = []
    for role, text in [(None, text) for text in TEXTS] + [(role, text) for role in case.prompts for text in TEXTS[::2]]:
        prompt = case.prompts.get(role or "", "")
        features = model.preprocess([text], prompt=prompt)
        entry = {"text": text} | ({"role": role} if role else {}) | inputs_of(features)
        entry["skipped"] = 0 if case.include_prompt else features.get("prompt_length", 0)
        for module in model:
            features = features if isinstance(module, Normalize) else module(features)
        entry["raw"] = rounded(features["sentence_embedding"])
        entry["count"] = len(model.tokenizer(prompt + text, verbose=False)["input_ids"])
        cases.append(entry | {"vector": rounded(encoders[role](text, convert_to_tensor=True))})
    dense = [{"folder": f"{index + 2}_Dense"} | layer for index, layer in enumerate(case.dense)]
    return {"labelTokens": [], "dense": dense, "maxTokens": model.max_seq_length, "cases": cases}


def expect_scores(folder: Path, case: Case) -> Config:
    model = CrossEncoder(str(folder), device="cpu", model_kwargs={"dtype": torch.float32}).eval()
    labels = model.tokenizer.convert_tokens_to_ids(["yes", "no"]) if case.output == "tokens" else []
    instructed = [("Find the river", PAIRS[1])] if case.config["model_type"] == "qwen3" else []
    cases = []
    for instruction, pair in [(None, pair) for pair in PAIRS] + instructed:
        features = model.preprocess([pair], prompt=instruction)
        logits = model.model(**{key: value for key, value in features.items() if torch.is_tensor(value)}).logits
        entry = {"query": pair[0], "text": pair[1]} | ({"instruction": instruction} if instruction else {})
        score = model.predict([pair], prompt=instruction, activation_fn=torch.nn.Sigmoid(), convert_to_tensor=True)
        raw = logits[0, -1, labels] if labels else logits
        cases.append(entry | inputs_of(features) | {"raw": rounded(raw), "score": rounded(score)[0]})
    return {"labelTokens": labels, "dense": [], "maxTokens": model.max_seq_length, "cases": cases}


def write_case(name: str, case: Case) -> None:
    torch.manual_seed(zlib.crc32(name.encode()))
    folder = OUTPUT / name
    reranks = case.output in ("classifier", "tokens")
    with tempfile.TemporaryDirectory() as base:
        write_base(base, case)
        model = CrossEncoder(base, device="cpu") if reranks else assemble_embedder(base, case)
        model.half().save(str(folder), create_model_card=False)
    if case.older_files:
        respell(folder, case)
    write_json(folder / "tokenizer.json", json.loads((folder / "tokenizer.json").read_text()), indent=None)
    expected = (expect_scores if reranks else expect_vectors)(folder, case)
    write_json(folder / "expected.json", {"output": case.output} | expected, indent=None)
    print(name, [len(entry["tokens"]) for entry in expected["cases"]])


def write_real() -> None:
    settings: Config = {"device": "cpu", "model_kwargs": {"dtype": torch.float32}}
    vectors = {}
    for name in REAL_EMBEDDERS:
        rows = SentenceTransformer(name, **settings).encode(REAL_TEXTS, convert_to_tensor=True)
        vectors[name] = [rounded(row, 4) for row in rows]
    pairs = [(REAL_QUERY, text) for text in REAL_TEXTS]
    logits = CrossEncoder(REAL_RERANKER, **settings).predict(pairs, activation_fn=torch.nn.Identity())
    reranker = {"source": REAL_RERANKER, "query": REAL_QUERY, "logits": rounded(torch.tensor(logits))}
    write_json(OUTPUT.parent / "retrieval.json", {"texts": REAL_TEXTS, "vectors": vectors, "reranker": reranker}, None)


def main() -> None:
    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    shutil.rmtree(OUTPUT, ignore_errors=True)
    for name, case in CASES.items():
        write_case(name, case)
    write_real()


if __name__ == "__main__":
    main()
