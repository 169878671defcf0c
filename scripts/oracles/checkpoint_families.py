"""Tiny checkpoints of each family: as its makers publish it, and as mlx-lm converts it."""

from dataclasses import replace
from typing import Any

from checkpoint_basics import LLAMA, TIED, WINDOW_MISTAKES, YARN
from checkpoint_case import CALM, Case, Config, without
from checkpoint_layouts import openai_mxfp4, with_mtp_layer, with_qwen_mtp, with_unused_keys

SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
BFLOAT16: Config = {"torch_dtype": "bfloat16"}
WINDOW: Config = {"sliding_window": 16}
NO_WINDOW: Config = {"sliding_window": None}
STACKED: Config = {"save_original_format": False}
Q4: Config = {"quantize": True, "q_bits": 4, "q_group_size": 32}

COMMON: Config = LLAMA | {
    "hidden_size": 32,
    "head_dim": 16,
    "intermediate_size": 64,
    "rms_norm_eps": 4e-3,  # Large enough to show if it is ignored.
    "rope_theta": 3e3,
    "pad_token_id": None,
    "torch_dtype": "float16",
}
# For families whose configs have no head_dim.
SQUARE: Config = without(COMMON, "head_dim") | TIED | {"hidden_size": 64, "intermediate_size": 32}
# mlx-lm quantizes routers in groups of 64.
WIDER: Config = {"hidden_size": 64}


def family(model_type: str, name: str, config: Config = COMMON) -> Config:
    return config | {"architectures": [f"{name}ForCausalLM"], "model_type": model_type}


def q4(config: Config, gains: dict[str, float] | None = None, **rest: Any) -> Case:
    """The config must be one on which mlx-lm agrees with transformers. A mixture must choose every expert."""
    return Case(config, gains=CALM | (gains or {}), conversions=[Q4], **rest)


def multimodal(model_type: str, name: str, text: Config, rest: Config) -> Config:
    outer = {"architectures": [f"{name}ForConditionalGeneration"], "model_type": model_type}
    return outer | {"text_config": without(text, "architectures")} | rest


MISTRAL = family("mistral", "Mistral") | WINDOW | BFLOAT16
# Published configs name a window that they do not use.
QWEN2 = family("qwen2", "Qwen2", SQUARE) | {"sliding_window": 16, "use_sliding_window": False, "max_window_layers": 1}
SMOLLM3 = family("smollm3", "SmolLM3") | TIED | {"num_hidden_layers": 3, "no_rope_layers": [1, 0, 1]}
OLMO2 = family("olmo2", "Olmo2")
GLM4 = family("glm4", "Glm4") | {"attention_bias": True, "partial_rotary_factor": 0.75}
STARCODER2 = (
    family("starcoder2", "Starcoder2", without(SQUARE, "rms_norm_eps", "tie_word_embeddings"))
    | WINDOW
    | {"hidden_act": "gelu_pytorch_tanh", "norm_type": "layer_norm", "norm_epsilon": 4e-3, "use_bias": True}
)
LFM2 = family("lfm2", "Lfm2", without(SQUARE, "rms_norm_eps", "hidden_act", "intermediate_size")) | {
    "hidden_size": 32,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "num_hidden_layers": 3,
    "full_attn_idxs": [1],
    "norm_eps": 4e-3,
    "conv_bias": True,
    "conv_L_cache": 3,
    "block_dim": 32,
    "block_ff_dim": 100,  # Adjusted to 96.
    "block_auto_adjust_ff_dim": True,
    "block_ffn_dim_multiplier": 1.25,
    "block_multiple_of": 32,
}
LFM2_GAINS = {"q_layernorm.weight": 1.5, "k_layernorm.weight": 1.5, "conv.out_proj.weight": 0.5}

PHI3 = family("phi3", "Phi3", SQUARE) | {"partial_rotary_factor": 0.75, "original_max_position_embeddings": 1024}
PHI3_GAINS = {"qkv_proj.weight": 1.5}
SHORT_FACTORS, LONG_FACTORS = [1.0, 1.1, 1.3, 1.6, 2.0, 2.5], [1.2, 1.9, 3.0, 5.5, 9.0, 14.0]
LONGROPE = PHI3 | {
    "max_position_embeddings": 4096,
    "rope_scaling": {"type": "longrope", "short_factor": SHORT_FACTORS, "long_factor": LONG_FACTORS},
}
NO_ATTENTION_FACTOR: Config = {"rope_scaling": {"attention_factor": 1.0}}

DENSE = {
    "mistral": Case(MISTRAL, mistakes=WINDOW_MISTAKES),
    "mistral-q4": q4(MISTRAL | NO_WINDOW),
    "qwen2": Case(QWEN2, mistakes=[{"use_sliding_window": True}]),
    "qwen2-q4": q4(QWEN2 | NO_WINDOW),
    "smollm3": Case(SMOLLM3, mistakes=[{"no_rope_layers": None}]),
    "smollm3-q4": q4(without(SMOLLM3, "no_rope_layers") | {"no_rope_layer_interval": 2}),
    "olmo2": Case(OLMO2),
    "olmo2-q4": q4(OLMO2),
    "glm4": Case(GLM4, mistakes=[{"partial_rotary_factor": 0.5}]),
    "glm4-q4": q4(GLM4),
    "starcoder2": Case(STARCODER2, mistakes=[*WINDOW_MISTAKES, {"norm_epsilon": 1e-5}]),
    "starcoder2-q4": q4(STARCODER2 | NO_WINDOW),
    "lfm2": Case(LFM2, mistakes=[{"norm_eps": 1e-5}], gains=LFM2_GAINS),
    "lfm2-q4": q4(
        without(LFM2, "full_attn_idxs") | {"layer_types": ["conv", FULL, "conv"], "conv_bias": False},
        gains={"conv.out_proj.weight": 0.2, "w2.weight": 0.5},
    ),
    "phi3": Case(PHI3 | WINDOW, mistakes=[*WINDOW_MISTAKES, {"partial_rotary_factor": 1.0}], gains=PHI3_GAINS),
    "phi3-longrope": Case(
        LONGROPE | {"original_max_position_embeddings": 512},
        "phi3",
        [NO_ATTENTION_FACTOR, {"rope_scaling": {"short_factor": LONG_FACTORS}}],
    ),
    # transformers picks the factors by the length of the whole input.
    "phi3-longrope-long": Case(
        LONGROPE | {"original_max_position_embeddings": 64},
        "phi3",
        [NO_ATTENTION_FACTOR, {"rope_scaling": {"long_factor": SHORT_FACTORS}}],
    ),
    "phi3-q4": q4(PHI3),
}

# Published configs leave the tying to its default.
GEMMAS: Config = without(COMMON, "tie_word_embeddings", "hidden_act") | {"rms_norm_eps": 0.05}
GELU: Config = {"hidden_activation": "gelu_pytorch_tanh"}
GEMMA = family("gemma", "Gemma", GEMMAS) | {"hidden_act": "gelu", "num_key_value_heads": 1} | BFLOAT16
GEMMA2 = (
    family("gemma2", "Gemma2", GEMMAS)
    | GELU
    | WINDOW
    | {"query_pre_attn_scalar": 7, "attn_logit_softcapping": 5.0, "final_logit_softcapping": 4.0}
)
GEMMA3 = (
    family("gemma3_text", "Gemma3", GEMMAS)
    | GELU
    | WINDOW
    | {
        "num_hidden_layers": 3,
        "sliding_window_pattern": 2,
        "query_pre_attn_scalar": 24,
        "rope_theta": 5e4,
        "rope_local_base_freq": 500.0,
        "rope_scaling": {"rope_type": "linear", "factor": 8.0},
    }
)
# Its published text_config leaves out whatever has its default: 8 heads, 4 for keys, both thetas and the scale.
GEMMA3_DEFAULTS = ("num_attention_heads", "num_key_value_heads", "rope_theta", "rope_local_base_freq")
TOWER: Config = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
GEMMA3_MULTIMODAL = multimodal(
    "gemma3",
    "Gemma3",
    without(GEMMA3, *GEMMA3_DEFAULTS, "query_pre_attn_scalar", "hidden_activation", "torch_dtype")
    | {"num_hidden_layers": 2},
    {
        "vision_config": TOWER
        | {"model_type": "siglip_vision_model", "image_size": 4, "patch_size": 2, "vision_use_head": False},
        "mm_tokens_per_image": 4,
    }
    | BFLOAT16,
)
GEMMA3_GAINS = {"q_norm.weight": 3.0, "k_norm.weight": 3.0}

GEMMA4 = (
    family("gemma4_text", "Gemma4", without(GEMMAS, "rope_theta", "torch_dtype"))
    | GELU
    | WINDOW
    | TIED
    | {
        "dtype": "float16",
        "pad_token_id": 0,
        "num_hidden_layers": 5,
        "layer_types": [SLIDING, SLIDING, FULL, SLIDING, FULL],
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "num_global_key_value_heads": None,
        "global_head_dim": 32,
        "intermediate_size": 32,
        "num_kv_shared_layers": 2,
        "use_double_wide_mlp": True,
        "hidden_size_per_layer_input": 8,
        "vocab_size_per_layer_input": COMMON["vocab_size"],
        "final_logit_softcapping": 4.0,
        "attention_k_eq_v": False,
        "enable_moe_block": False,
        "rope_parameters": {
            SLIDING: {"rope_type": "default", "rope_theta": 500.0},
            FULL: {"rope_type": "proportional", "partial_rotary_factor": 0.375, "rope_theta": 5e4},
        },
    }
)
GEMMA4_MOE = GEMMA4 | {
    "num_hidden_layers": 2,
    "layer_types": [SLIDING, FULL],
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "num_global_key_value_heads": 1,
    "intermediate_size": 64,
    "num_kv_shared_layers": 0,
    "use_double_wide_mlp": False,
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
}
# Gemma 4 scales neither its attention scores nor, in effect, its router's small input.
GEMMA4_GAINS = {"q_norm.weight": 0.65, "k_norm.weight": 0.65, "router.scale": 5.0}
GEMMA4_TOWERS: Config = {
    "vision_config": TOWER | {"num_key_value_heads": 1, "head_dim": 8, "patch_size": 2, "position_embedding_size": 4},
    "audio_config": without(TOWER, "intermediate_size")
    | {"num_hidden_layers": 0, "subsampling_conv_channels": [4, 4], "output_proj_dims": 8},
}
# mlx-lm reads it from outside text_config.
OUTER_VOCABULARY: Config = {"vocab_size": COMMON["vocab_size"]}


def gemma4_q4(text: Config) -> Case:
    gains = GEMMA4_GAINS | {"q_norm.weight": 0.3}
    return q4(multimodal("gemma4", "Gemma4", text, GEMMA4_TOWERS | OUTER_VOCABULARY), gains=gains)


GEMMA_CASES = {
    "gemma": Case(GEMMA),
    "gemma-q4": q4(GEMMA),
    "gemma2": Case(
        GEMMA2,
        mistakes=[
            *WINDOW_MISTAKES,
            {"query_pre_attn_scalar": 16},
            {"attn_logit_softcapping": None},
            {"final_logit_softcapping": None},
        ],
    ),
    "gemma2-q4": q4(GEMMA2 | {"sliding_window": 4096}),
    "gemma3_text": Case(
        GEMMA3,
        mistakes=[
            *WINDOW_MISTAKES,
            {"query_pre_attn_scalar": 16},
            {"rope_theta": 1e6},
            {"rope_local_base_freq": 1e4},
            {"rope_scaling": None},
            {"sliding_window_pattern": 6},
        ],
    ),
    "gemma3-multimodal": Case(GEMMA3_MULTIMODAL, gains=GEMMA3_GAINS),
    "gemma3-q4": q4(GEMMA3_MULTIMODAL | OUTER_VOCABULARY, gains=GEMMA3_GAINS),
    "gemma4": Case(
        GEMMA4,
        mistakes=[*WINDOW_MISTAKES, {"rope_parameters": {FULL: {"partial_rotary_factor": 0.25}}}],
        gains=GEMMA4_GAINS,
    ),
    "gemma4-moe": Case(GEMMA4_MOE, mistakes=[{"top_k_experts": 3}], gains=GEMMA4_GAINS, chooses=True),
    "gemma4-multimodal": Case(
        multimodal("gemma4", "Gemma4", GEMMA4, GEMMA4_TOWERS), gains=GEMMA4_GAINS, publish=with_unused_keys
    ),
    "gemma4-q4": gemma4_q4(GEMMA4 | {"hidden_size_per_layer_input": 32}),
    "gemma4-moe-q4": gemma4_q4(GEMMA4_MOE | WIDER | {"num_experts": 3, "top_k_experts": 3}),
}

QWEN3_5 = (
    family("qwen3_5_text", "Qwen3_5", without(COMMON, "rope_theta", "torch_dtype"))
    | TIED
    | {
        "dtype": "bfloat16",
        "num_hidden_layers": 3,
        "layer_types": [LINEAR, FULL, LINEAR],
        "full_attention_interval": 2,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "head_dim": 32,
        "intermediate_size": 32,
        "attn_output_gate": True,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "linear_key_head_dim": 64,
        "linear_value_head_dim": 32,
        "linear_conv_kernel_dim": 4,
        "rope_parameters": {
            "rope_type": "default",
            "rope_theta": 3e3,
            "partial_rotary_factor": 0.5,
            "mrope_interleaved": True,
            "mrope_section": [3, 3, 2],
        },
    }
)
TWO_LAYERS: Config = {"num_hidden_layers": 2, "layer_types": [LINEAR, FULL]}
QWEN3_5_MOE = (
    family("qwen3_5_moe_text", "Qwen3_5Moe", without(QWEN3_5, "intermediate_size"))
    | TWO_LAYERS
    | {
        "dtype": "float16",
        "tie_word_embeddings": False,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 64,
        "num_experts": 3,
        "num_experts_per_tok": 2,
        "moe_intermediate_size": 32,
        "shared_expert_intermediate_size": 64,
    }
)


def qwen_multimodal(model_type: str, name: str, text: Config) -> Config:
    vision = {"model_type": model_type, "depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1}
    vision |= {"patch_size": 2, "num_position_embeddings": 4, "out_hidden_size": text["hidden_size"]}
    rest = {"vision_config": vision, "tie_word_embeddings": text["tie_word_embeddings"]}
    return multimodal(model_type, name, text, rest)


def qwen_q4(model_type: str, name: str, text: Config, **rest: Any) -> Case:
    """The source is float32, since mlx-lm adds one to the norms' gains in the source's own type."""
    return q4(qwen_multimodal(model_type, name, text | {"dtype": "float32"}) | BFLOAT16, saving=STACKED, **rest)


QWEN3_5_CASES = {
    "qwen3_5": Case(QWEN3_5, mistakes=[{"rope_parameters": {"rope_theta": 1e4}}], saving=STACKED),
    "qwen3_5-multimodal": Case(
        qwen_multimodal("qwen3_5", "Qwen3_5", QWEN3_5 | TWO_LAYERS), saving=STACKED, publish=with_qwen_mtp
    ),
    "qwen3_5-q4": qwen_q4("qwen3_5", "Qwen3_5", QWEN3_5, publish=with_qwen_mtp),
    "qwen3_5_moe": Case(QWEN3_5_MOE, mistakes=[{"num_experts_per_tok": 3}], chooses=True, saving=STACKED),
    "qwen3_5_moe-q4": qwen_q4("qwen3_5_moe", "Qwen3_5Moe", QWEN3_5_MOE | WIDER | {"num_experts_per_tok": 3}),
}

QWEN3_MOE = family("qwen3_moe", "Qwen3Moe") | {
    "num_hidden_layers": 3,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "mlp_only_layers": [1],
    "decoder_sparse_step": 1,
    "num_experts": 4,
    "num_experts_per_tok": 2,
    "moe_intermediate_size": 32,
    "norm_topk_prob": True,
}
MIXTRAL = family("mixtral", "Mixtral") | {"intermediate_size": 32, "num_local_experts": 4, "num_experts_per_tok": 2}

GPT_OSS = (
    family("gpt_oss", "GptOss")
    | WINDOW
    | {
        "layer_types": [SLIDING, FULL],
        "attention_bias": True,
        "intermediate_size": 32,
        "num_local_experts": 4,
        "num_experts_per_tok": 2,
        "swiglu_limit": 7.0,
        "rope_scaling": YARN | {"rope_type": "yarn", "beta_fast": 32.0, "beta_slow": 1.0, "truncate": False},
    }
)
# So that the limit of 7 bites.
GPT_OSS_GAINS = {"experts.gate_up_proj": 7.0, "experts.down_proj": 0.06}
UNQUANTIZED = ["model.layers.*.self_attn", "model.layers.*.mlp.router", "model.embed_tokens", "lm_head"]
GPT_OSS_MXFP4 = Case(
    GPT_OSS
    | BFLOAT16
    | {
        "intermediate_size": 64,
        "num_local_experts": 3,
        "num_experts_per_tok": 3,
        "quantization_config": {"modules_to_not_convert": UNQUANTIZED, "quant_method": "mxfp4"},
    },
    mistakes=[{"swiglu_limit": 100.0}],
    gains=CALM | GPT_OSS_GAINS | {"experts.gate_up_proj": 10.0},
    publish=openai_mxfp4,
)


def gpt_oss_converted(*conversions: Config) -> Case:
    """mlx-lm reads only the mxfp4 layout, and always truncates YaRN's range."""
    config = GPT_OSS_MXFP4.config | WIDER | {"rope_scaling": without(GPT_OSS["rope_scaling"], "truncate")}
    return replace(GPT_OSS_MXFP4, config=config, gains=CALM | GPT_OSS_GAINS, conversions=list(conversions))


LATENT: Config = without(COMMON, "head_dim") | {
    "num_attention_heads": 2,
    "num_key_value_heads": 2,
    "q_lora_rank": 24,
    "kv_lora_rank": 32,
    "qk_nope_head_dim": 16,
    "qk_rope_head_dim": 8,
    "v_head_dim": 32,
    "attention_bias": False,
    "intermediate_size": 32,
    "first_k_dense_replace": 1,
    "moe_layer_freq": 1,
    "moe_intermediate_size": 32,
    "n_shared_experts": 1,
    "n_routed_experts": 4,
    "num_experts_per_tok": 2,
    "n_group": 1,
    "topk_group": 1,
    "norm_topk_prob": True,
    "routed_scaling_factor": 1.75,
    "scoring_func": "sigmoid",
    "topk_method": "noaux_tc",
    "num_nextn_predict_layers": 1,
}
LATENT_GAINS = {"q_b_proj.weight": 2.0}
QUANTIZABLE: Config = WIDER | {"q_lora_rank": 32, "qk_nope_head_dim": 64, "qk_rope_head_dim": 16}
EVERY_EXPERT: Config = {"n_routed_experts": 3, "num_experts_per_tok": 3, "n_group": 1, "topk_group": 1}
DEEPSEEK_V3 = family("deepseek_v3", "DeepseekV3", LATENT) | {
    "n_routed_experts": 9,
    "n_group": 3,
    "topk_group": 2,
    "num_experts_per_tok": 3,
    "rope_scaling": YARN | {"type": "yarn", "beta_fast": 32, "beta_slow": 1, "mscale": 2.0, "mscale_all_dim": 1.0},
}
GLM_MOE_DSA = family("glm_moe_dsa", "GlmMoeDsa", without(LATENT, "rope_theta")) | {
    "num_hidden_layers": 3,
    "first_k_dense_replace": 2,
    "indexer_types": ["full", "full", "shared"],
    "index_topk": 4,
    "index_n_heads": 8,
    "index_head_dim": 16,
    "indexer_rope_interleave": True,
    "rope_interleave": True,
    "n_routed_experts": 3,
    "rope_parameters": {"rope_type": "default", "rope_theta": 3e3},
}

MIXTURES = {
    "qwen3_moe": Case(QWEN3_MOE, mistakes=[{"norm_topk_prob": False}], chooses=True),
    "qwen3_moe-unnormalized": Case(QWEN3_MOE | {"norm_topk_prob": False}, "qwen3_moe", chooses=True),
    "qwen3_moe-q4": q4(QWEN3_MOE | WIDER | {"num_experts_per_tok": 4, "mlp_only_layers": [], "decoder_sparse_step": 2}),
    "mixtral": Case(MIXTRAL, mistakes=[{"num_experts_per_tok": 3}], chooses=True),
    "mixtral-q4": q4(MIXTRAL | WIDER | {"num_experts_per_tok": 4}),
    "gpt_oss": Case(
        GPT_OSS | {"swiglu_limit": 5.0},
        mistakes=[*WINDOW_MISTAKES, {"swiglu_limit": 7.0}, {"rope_scaling": {"truncate": True}}],
        gains=GPT_OSS_GAINS,
        chooses=True,
    ),
    "gpt_oss-mxfp4": GPT_OSS_MXFP4,
    # The experts stay as they are, and the rest becomes affine.
    "gpt_oss-mlx-mxfp4": gpt_oss_converted({"quantize": True, "q_bits": 8, "q_group_size": 32}),
    "gpt_oss-q4": gpt_oss_converted({"dequantize": True}, Q4),
    "deepseek_v3": Case(
        DEEPSEEK_V3,
        mistakes=[
            {"topk_group": 3},
            {"routed_scaling_factor": 1.0},
            {"norm_topk_prob": False},
            {"rope_interleave": False},
            {"rope_scaling": {"mscale": 1.0}},
            {"rope_scaling": {"mscale": 0.0, "mscale_all_dim": 0.0}},
        ],
        gains=LATENT_GAINS,
        chooses=True,
        publish=with_mtp_layer,
    ),
    "deepseek_v3-no-q-lora": Case(
        family("deepseek_v3", "DeepseekV3", LATENT)
        | {"q_lora_rank": None, "n_shared_experts": 2, "norm_topk_prob": False, "num_nextn_predict_layers": 0},
        mistakes=[{"norm_topk_prob": True}],
        chooses=True,
    ),
    "deepseek_v3-q4": q4(DEEPSEEK_V3 | QUANTIZABLE | EVERY_EXPERT, gains={"q_b_proj.weight": 0.8}),
    "glm_moe_dsa": Case(
        GLM_MOE_DSA,
        mistakes=[{"index_topk": 3}, {"index_topk": 5}, {"indexer_types": ["full", "shared", "shared"]}],
        gains=LATENT_GAINS,
        chooses=True,
        publish=with_mtp_layer,
    ),
    # Every key is chosen too. mlx-lm has no shared indexers.
    "glm_moe_dsa-q4": q4(
        without(GLM_MOE_DSA, "indexer_types")
        | QUANTIZABLE
        | EVERY_EXPERT
        | {"num_hidden_layers": 2, "first_k_dense_replace": 1, "index_topk": 512, "index_head_dim": 32}
    ),
}

CASES = DENSE | GEMMA_CASES | QWEN3_5_CASES | MIXTURES
