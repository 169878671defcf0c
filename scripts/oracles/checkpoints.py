"""Writes test/fixtures/models: tiny random checkpoints, and what transformers or mlx-lm computes from them.

Each folder holds config.json, weights (or `base`, naming the folder whose weights it uses) and expected.safetensors:

    tokens     uint32  [150]               the input (300 tokens for a model with a sliding window)
    positions  uint32  [12]                the positions whose logits are kept
    logits     float32 [positions, vocab]
    greedy     uint32  [12]                the continuation, ignoring EOS
    margins    float32 [12]                the best logit minus the second best, at each of those steps
"""

import json
import shutil
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import mlx.core as mx
import mlx_lm
import numpy as np
import torch
import transformers
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedModel

Config = dict[str, Any]
Forward = Callable[[list[int]], np.ndarray]  # Ids to [tokens, vocab] logits.

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/models"

VOCAB_SIZE = 301
POSITIONS = [0, 1, 2, 15, 16, 31, 63, 64, 100, 127, 128, 149]
WINDOWED_POSITIONS = [0, 15, 16, 17, 64, 127, 128, 143, 144, 200, 256, 299]
GREEDY_STEPS = 12
LEAST_MARGIN = 0.1
# Gives attention scores a deviation above 2: peaked enough for positions to matter.
QUERY_KEY_GAIN = 1.5
# The least that a wrong detail of RoPE or of a window must move some logit by.
SENSITIVITY = 0.25

MERGES = [
    tuple(pair.split("+"))
    for pair in (
        "Ġ+t h+e Ġ+a i+n Ġt+he e+r o+n r+e Ġ+s a+t Ġ+w Ġ+o e+n i+s o+r e+s i+t a+n in+g Ġo+f "
        "Ġt+o n+d Ġa+nd l+l o+u e+d a+r Ġ+c Ġ+b Ġ+m u+s us+er s+t a+s l+e Ġ+in Ġ+is Ã+©"
    ).split()
]
SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>"]
EOS_ID = 256 + len(MERGES) + 1
CHAT_TEMPLATE = (
    "{% for turn in messages %}<|im_start|>{{ turn.role }}\n{{ turn.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)

LLAMA: Config = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "hidden_act": "silu",
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-5,
    "tie_word_embeddings": False,
    "bos_token_id": None,
    "eos_token_id": EOS_ID,
}
QWEN3: Config = LLAMA | {"architectures": ["Qwen3ForCausalLM"], "model_type": "qwen3", "head_dim": 32}
GRANITE: Config = LLAMA | {
    "architectures": ["GraniteForCausalLM"],
    "model_type": "granite",
    "rope_theta": 1e4,
    "rms_norm_eps": 0.1,  # Large enough to show if it does not follow the residual multiplier.
    "embedding_multiplier": 3.0,
    "attention_multiplier": 0.2,
    "residual_multiplier": 0.4,
    "logits_scaling": 0.8,
    "attention_bias": False,
    "mlp_bias": False,
}
GRANITE_MOE: Config = GRANITE | {
    "architectures": ["GraniteMoeForCausalLM"],
    "model_type": "granitemoe",
    "intermediate_size": 32,
    "num_local_experts": 5,
    "num_experts_per_tok": 2,
}

FLOAT_CASES: dict[str, Config] = {
    "llama-f32": LLAMA | {"torch_dtype": "float32", "rope_theta": 10000.0, "rope_scaling": None},
    "llama-f16": LLAMA
    | {
        "torch_dtype": "float16",
        "hidden_size": 72,
        "head_dim": 24,
        "intermediate_size": 100,
        "num_attention_heads": 3,
        "num_key_value_heads": 1,
        "tie_word_embeddings": True,
        "attention_bias": True,
        "mlp_bias": True,
        "rms_norm_eps": 4e-3,  # Large enough to show if it is ignored.
        "rope_theta": 50000.0,
    },
    "qwen3-bf16": QWEN3
    | {"dtype": "bfloat16", "rms_norm_eps": 1e-6, "rope_parameters": {"rope_type": "default", "rope_theta": 1e6}},
    "granite": GRANITE | {"dtype": "float16", "attention_bias": True, "mlp_bias": True},
    "granitemoe": GRANITE_MOE | {"dtype": "float16"},
}
SHARD_BYTES = {"llama-f16": 70_000}


@dataclass
class RopeCase:
    base: str
    theta: float
    scaling: Config
    spelling: str  # "rope_scaling" or "rope_parameters".
    # Changes to `scaling` that a faulty reader might make. Each must show in the logits.
    mistakes: list[Config]

    def config(self, mistake: Config | None = None, theta: float | None = None) -> Config:
        config = {key: value for key, value in FLOAT_CASES[self.base].items() if not key.startswith("rope_")}
        scaling = self.scaling | (mistake or {})
        theta_entry = {"rope_theta": theta or self.theta}
        if self.spelling == "rope_parameters":
            return config | {"rope_parameters": scaling | theta_entry}
        return config | theta_entry | {"rope_scaling": scaling}


YARN: Config = {"factor": 4.0, "original_max_position_embeddings": 256}
YARN_MISTAKES: list[Config] = [{"attention_factor": 1.0}, {"original_max_position_embeddings": 1024}]

ROPE_CASES = {
    "llama-rope-linear": RopeCase(
        "llama-f32", 1e4, {"type": "linear", "factor": 4.0}, "rope_scaling", [{"factor": 1.0}]
    ),
    "llama-rope-llama3": RopeCase(
        "llama-f32",
        2e4,
        {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.5,
            "high_freq_factor": 6.0,
            "original_max_position_embeddings": 128,
        },
        "rope_scaling",
        [
            {"factor": 4.0},
            {"low_freq_factor": 1.0},
            {"high_freq_factor": 4.0},
            {"original_max_position_embeddings": 512},
        ],
    ),
    "llama-rope-yarn": RopeCase(
        "llama-f32",
        1e4,
        YARN | {"type": "yarn"},
        "rope_scaling",
        [*YARN_MISTAKES, {"truncate": False}, {"beta_fast": 8}],
    ),
    "llama-rope-yarn-mscale": RopeCase(
        "llama-f32",
        1e4,
        YARN
        | {
            "rope_type": "yarn",
            "beta_fast": 8,
            "beta_slow": 2,
            "mscale": 2.0,
            "mscale_all_dim": 0.5,
            "truncate": False,
        },
        "rope_parameters",
        [
            *YARN_MISTAKES,
            {"truncate": True},
            {"beta_fast": 32},
            {"beta_slow": 1},
            {"mscale": 1.0},
            {"mscale_all_dim": 1.0},
        ],
    ),
    # Dynamic scaling begins past max_position_embeddings, so the mistake here is to apply the factor before that.
    "llama-rope-dynamic": RopeCase(
        "llama-f32", 3e4, {"rope_type": "dynamic", "factor": 2.0}, "rope_parameters", [{"rope_type": "linear"}]
    ),
    "qwen3-rope-yarn": RopeCase(
        "qwen3-bf16", 1e6, YARN | {"rope_type": "yarn"}, "rope_parameters", [*YARN_MISTAKES, {"truncate": False}]
    ),
}


WINDOWED: Config = QWEN3 | {"dtype": "float16", "rope_theta": 1e4, "use_sliding_window": True, "sliding_window": 16}
# They share the first one's weights.
WINDOW_CASES: dict[str, Config] = {
    "qwen3-sliding": WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]},
    "qwen3-sliding-legacy": WINDOWED | {"max_window_layers": 1},
}


@dataclass
class QuantizedCase:
    config: Config
    bits: int
    group_size: int
    dtype: str  # Of the scales, and of every parameter left unquantized.
    overrides: dict[str, Config | bool] = field(default_factory=dict)


WIDE: Config = {"hidden_size": 128, "num_hidden_layers": 1, "rope_theta": 10000.0}
TIED: Config = {"tie_word_embeddings": True}

QUANTIZED_CASES = {
    "llama-q2": QuantizedCase(LLAMA | WIDE | {"intermediate_size": 160}, 2, 32, "float16"),
    "llama-q3": QuantizedCase(LLAMA | WIDE | TIED | {"intermediate_size": 192}, 3, 64, "bfloat16"),
    "llama-q4": QuantizedCase(
        LLAMA | WIDE | TIED | {"intermediate_size": 192, "num_hidden_layers": 2}, 4, 64, "bfloat16"
    ),
    "llama-q5": QuantizedCase(LLAMA | WIDE | TIED | {"intermediate_size": 96}, 5, 32, "float32"),
    "llama-q6": QuantizedCase(LLAMA | WIDE | {"intermediate_size": 256}, 6, 128, "float16"),
    "llama-q8": QuantizedCase(LLAMA | WIDE | {"attention_bias": True, "mlp_bias": True}, 8, 128, "float32"),
    # Every expert is chosen, since int8 inputs could tip a near tie between two.
    "granitemoe-q4": QuantizedCase(GRANITE_MOE | TIED | {"num_experts_per_tok": 5}, 4, 32, "float16"),
    "qwen3-mixed": QuantizedCase(
        QWEN3 | WIDE | {"num_hidden_layers": 2},
        4,
        64,
        "bfloat16",
        {
            "model.layers.0.self_attn.v_proj": False,
            "model.layers.0.mlp.down_proj": {"bits": 6, "group_size": 32},
            "model.layers.1.self_attn.k_proj": {"bits": 8, "group_size": 64},
            "model.layers.1.self_attn.v_proj": {"bits": 3, "group_size": 64},
            "model.layers.1.mlp.up_proj": {"bits": 8, "group_size": 128},
        },
    ),
}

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


def seed_of(name: str) -> int:
    return zlib.crc32(name.encode())


def write_json(path: Path, value: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2) + "\n")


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


def random_model(name: str, config: Config) -> PreTrainedModel:
    # A round trip through JSON, because transformers edits the nested dictionaries that it is given.
    model = AutoModelForCausalLM.from_config(
        AutoConfig.for_model(**json.loads(json.dumps(config))), dtype=torch.float32
    )
    generator = torch.Generator().manual_seed(seed_of(name))
    for path, parameter in model.named_parameters():
        noise = torch.randn(parameter.shape, generator=generator)
        if parameter.ndim >= 2:
            values = noise / parameter.shape[-1] ** 0.5
        else:
            values = 0.25 * noise + (0 if path.endswith(".bias") else 1)
        if path.endswith(("q_proj.weight", "k_proj.weight", "q_norm.weight", "k_norm.weight")):
            values *= QUERY_KEY_GAIN
        parameter.copy_(values)
    return model


def copy_weights(source: Path, destination: Path) -> None:
    destination.mkdir(exist_ok=True)
    for file in source.glob("model*.safetensors*"):
        shutil.copy(file, destination)


def write_float_checkpoint(folder: Path, name: str, config: Config) -> None:
    dtype = getattr(torch, config.get("dtype") or config["torch_dtype"])
    with tempfile.TemporaryDirectory() as scratch:
        random_model(name, config).to(dtype).save_pretrained(scratch, max_shard_size=SHARD_BYTES.get(name, "1GB"))
        copy_weights(Path(scratch), folder)
    # Ours rather than transformers' own, which would respell it.
    write_json(folder / "config.json", config)


def transformers_forward(weights: Path, config: Config) -> Forward:
    with tempfile.TemporaryDirectory() as scratch:
        copy_weights(weights, Path(scratch))
        write_json(Path(scratch) / "config.json", config)
        model = AutoModelForCausalLM.from_pretrained(scratch, dtype=torch.float32, attn_implementation="eager")
    return lambda ids: model(torch.tensor([ids])).logits[0].numpy()


def mlx_forward(folder: Path) -> Forward:
    model, _ = mlx_lm.utils.load_model(folder)
    model.set_dtype(mx.float32)  # Leaves the packed integers alone.
    return lambda ids: np.array(model(mx.array([ids]))[0])


def decisive_run(name: str, forward: Forward, length: int) -> tuple[list[int], list[int], list[float]]:
    """Draws inputs until one continues with no near tie. Returns it, its greedy continuation and the margins."""
    random = np.random.default_rng(seed_of(name))
    while True:
        tokens = random.integers(VOCAB_SIZE, size=length).tolist()
        tokens[15:17] = [0, VOCAB_SIZE - 1]  # The embedding's first and last rows, at kept positions.
        greedy: list[int] = []
        margins: list[float] = []
        while all(margin >= LEAST_MARGIN for margin in margins):
            if len(greedy) == GREEDY_STEPS:
                return tokens, greedy, margins
            last = forward(tokens + greedy)[-1]
            second, best = np.sort(last)[-2:]
            greedy.append(int(last.argmax()))
            margins.append(best - second)


def write_expected(name: str, forward: Forward, positions: list[int] = POSITIONS) -> tuple[list[int], np.ndarray]:
    tokens, greedy, margins = decisive_run(name, forward, positions[-1] + 1)
    logits = forward(tokens)[positions]
    expected = {
        "tokens": np.array(tokens, np.uint32),
        "positions": np.array(positions, np.uint32),
        "logits": logits,
        "greedy": np.array(greedy, np.uint32),
        "margins": np.array(margins, np.float32),
    }
    save_file(expected, OUTPUT / name / "expected.safetensors")
    print(f"{name}: logits deviate by {logits.std():.2f}, the least margin is {min(margins):.3f}")
    return tokens, logits


def write_float_case(name: str, config: Config) -> None:
    write_float_checkpoint(OUTPUT / name, name, config)
    write_expected(name, transformers_forward(OUTPUT / name, config))


def write_rope_case(name: str, case: RopeCase) -> None:
    write_json(OUTPUT / name / "config.json", case.config())
    (OUTPUT / name / "base").write_text(case.base)
    tokens, logits = write_expected(name, transformers_forward(OUTPUT / case.base, case.config()))

    wrong = {str(mistake): case.config(mistake) for mistake in case.mistakes}
    wrong["twice the theta"] = case.config(theta=2 * case.theta)
    for label, config in wrong.items():
        change = np.abs(transformers_forward(OUTPUT / case.base, config)(tokens)[POSITIONS] - logits).max()
        print(f"  {label} moves a logit by {change:.2f}")
        assert change > SENSITIVITY, f"{name} would not reveal {label}"


def write_window_cases() -> None:
    base = next(iter(WINDOW_CASES))
    write_float_checkpoint(OUTPUT / base, base, WINDOW_CASES[base])
    for name, config in WINDOW_CASES.items():
        if name != base:
            write_json(OUTPUT / name / "config.json", config)
            (OUTPUT / name / "base").write_text(base)
        tokens, logits = write_expected(name, transformers_forward(OUTPUT / base, config), WINDOWED_POSITIONS)
        for window in (15, 17):
            forward = transformers_forward(OUTPUT / base, config | {"sliding_window": window})
            change = np.abs(forward(tokens)[WINDOWED_POSITIONS] - logits).max()
            print(f"  a window of {window} moves a logit by {change:.2f}")
            assert change > SENSITIVITY, f"{name} would not reveal a window of {window}"


def write_quantized_case(name: str, case: QuantizedCase) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        source, converted = Path(scratch) / "source", Path(scratch) / "converted"
        write_float_checkpoint(source, name, case.config | {"torch_dtype": case.dtype})
        shutil.copytree(OUTPUT / "tokenizer", source, dirs_exist_ok=True)
        mlx_lm.convert(
            str(source),
            str(converted),
            quantize=True,
            q_bits=case.bits,
            q_group_size=case.group_size,
            quant_predicate=lambda path, _: case.overrides.get(path, True),
        )
        copy_weights(converted, OUTPUT / name)
        shutil.copy(converted / "config.json", OUTPUT / name)
    write_expected(name, mlx_forward(OUTPUT / name))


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


def main() -> None:
    torch.set_grad_enabled(False)
    mx.disable_compile()
    transformers.logging.disable_progress_bar()
    shutil.rmtree(OUTPUT, ignore_errors=True)
    write_tokenizer()
    write_samplers()
    for name, config in FLOAT_CASES.items():
        write_float_case(name, config)
    for name, rope_case in ROPE_CASES.items():
        write_rope_case(name, rope_case)
    write_window_cases()
    for name, quantized_case in QUANTIZED_CASES.items():
        write_quantized_case(name, quantized_case)


if __name__ == "__main__":
    main()
