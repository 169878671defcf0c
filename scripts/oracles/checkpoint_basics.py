"""Tiny checkpoints of Llama, Qwen3 and Granite, in each float type, kind of RoPE and quantized format."""

from checkpoint_case import CALM, EOS_ID, VOCAB_SIZE, Case, Config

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

FLOATS: dict[str, Config] = {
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
SAVING = {"llama-f16": {"max_shard_size": 70_000}}


def rope_case(base: str, theta: float, scaling: Config, spelling: str, mistakes: list[Config]) -> Case:
    """`spelling` is "rope_scaling" or "rope_parameters", and `mistakes` are changes to `scaling`."""
    config = {key: value for key, value in FLOATS[base].items() if not key.startswith("rope_")}
    wrong = [{spelling: mistake} for mistake in mistakes]
    if spelling == "rope_parameters":
        config |= {spelling: scaling | {"rope_theta": theta}}
        return Case(config, base, [*wrong, {spelling: {"rope_theta": 2 * theta}}])
    return Case(config | {"rope_theta": theta, spelling: scaling}, base, [*wrong, {"rope_theta": 2 * theta}])


YARN: Config = {"factor": 4.0, "original_max_position_embeddings": 256}
YARN_MISTAKES: list[Config] = [{"attention_factor": 1.0}, {"original_max_position_embeddings": 1024}]

ROPES = {
    "llama-rope-linear": rope_case(
        "llama-f32", 1e4, {"type": "linear", "factor": 4.0}, "rope_scaling", [{"factor": 1.0}]
    ),
    "llama-rope-llama3": rope_case(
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
    "llama-rope-yarn": rope_case(
        "llama-f32",
        1e4,
        YARN | {"type": "yarn"},
        "rope_scaling",
        [*YARN_MISTAKES, {"truncate": False}, {"beta_fast": 8}],
    ),
    "llama-rope-yarn-mscale": rope_case(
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
    "llama-rope-dynamic": rope_case(
        "llama-f32", 3e4, {"rope_type": "dynamic", "factor": 2.0}, "rope_parameters", [{"rope_type": "linear"}]
    ),
    "qwen3-rope-yarn": rope_case(
        "qwen3-bf16", 1e6, YARN | {"rope_type": "yarn"}, "rope_parameters", [*YARN_MISTAKES, {"truncate": False}]
    ),
}

WINDOWED: Config = QWEN3 | {"dtype": "float16", "rope_theta": 1e4, "use_sliding_window": True, "sliding_window": 16}
WINDOW_MISTAKES: list[Config] = [{"sliding_window": 15}, {"sliding_window": 17}]
WINDOWS = {
    "qwen3-sliding": Case(WINDOWED | {"layer_types": ["sliding_attention", "full_attention"]}, None, WINDOW_MISTAKES),
    "qwen3-sliding-legacy": Case(WINDOWED | {"max_window_layers": 1}, "qwen3-sliding", WINDOW_MISTAKES),
}


def affine_case(config: Config, bits: int, group_size: int, dtype: str, overrides: Config | None = None) -> Case:
    """`dtype` is that of the scales, and of every parameter left unquantized."""
    conversion = {
        "quantize": True,
        "q_bits": bits,
        "q_group_size": group_size,
        "quant_predicate": lambda path, _: (overrides or {}).get(path, True),
    }
    return Case(config | {"torch_dtype": dtype}, conversions=[conversion])


WIDE: Config = {"hidden_size": 128, "num_hidden_layers": 1, "rope_theta": 10000.0}
TIED: Config = {"tie_word_embeddings": True}

AFFINE = {
    "llama-q2": affine_case(LLAMA | WIDE | {"intermediate_size": 160}, 2, 32, "float16"),
    "llama-q3": affine_case(LLAMA | WIDE | TIED | {"intermediate_size": 192}, 3, 64, "bfloat16"),
    "llama-q4": affine_case(
        LLAMA | WIDE | TIED | {"intermediate_size": 192, "num_hidden_layers": 2}, 4, 64, "bfloat16"
    ),
    "llama-q5": affine_case(LLAMA | WIDE | TIED | {"intermediate_size": 96}, 5, 32, "float32"),
    "llama-q6": affine_case(LLAMA | WIDE | {"intermediate_size": 256}, 6, 128, "float16"),
    "llama-q8": affine_case(LLAMA | WIDE | {"attention_bias": True, "mlp_bias": True}, 8, 128, "float32"),
    # Every expert is chosen, since int8 inputs could tip a near tie between two.
    "granitemoe-q4": affine_case(GRANITE_MOE | TIED | {"num_experts_per_tok": 5}, 4, 32, "float16"),
    "qwen3-mixed": affine_case(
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

SMALL: Config = LLAMA | {"intermediate_size": 96, "rope_theta": 1e4, "torch_dtype": "bfloat16"}
SMALL_FLOATS = {
    f"llama-{mode}": Case(SMALL | change, gains=CALM, conversions=[{"quantize": True, "q_mode": mode}])
    for mode, change in {"mxfp4": {}, "mxfp8": TIED, "nvfp4": TIED | {"torch_dtype": "float16"}}.items()
}

CASES = (
    {name: Case(config, saving=SAVING.get(name, {})) for name, config in FLOATS.items()}
    | ROPES
    | WINDOWS
    | AFFINE
    | SMALL_FLOATS
)
