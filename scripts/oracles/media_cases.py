"""The tiny checkpoints of media_checkpoints.py: each one's config, processor, tokens, template and prompt."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from checkpoint_case import Config, Tensors, merged

# A picture's height and width; a video's frames, height and width; or a sound's samples.
Part = tuple[str, tuple[int, ...]]


@dataclass
class MediaCase:
    config: Config
    # By file name.
    processor: dict[str, Config]
    # Special tokens by their key in the config, then the others, then those that the tokenizer's config names.
    configured_tokens: dict[str, str]
    other_tokens: list[str]
    named_tokens: dict[str, str]
    template: str
    # Of sizes that the processor leaves alone, unless it cuts tiles.
    parts: list[Part]
    gains: dict[str, float] = field(default_factory=dict)
    # Changes to the config that a faulty reader might make. Each must show in the logits.
    mistakes: list[Config] = field(default_factory=list)
    # Turns what save_pretrained wrote into what the family's makers publish.
    publish: Callable[[Tensors], Tensors] | None = None
    # Whether mlx-vlm's conversion of it is kept too.
    converted: bool = False


def content(image: str, video: str = "", audio: str = "") -> str:
    """The part of a template that writes the content of `message`."""
    marks = {"image": image, "video": video, "audio": audio}
    branches = "".join(f"{{% elif part.type == '{kind}' %}}{mark}" for kind, mark in marks.items() if mark)
    return (
        "{% if message.content is string %}{{ message.content }}{% else %}{% for part in message.content %}"
        f"{{% if part.type == 'text' %}}{{{{ part.text }}}}{branches}{{% endif %}}{{% endfor %}}{{% endif %}}"
    )


def template(start: str, turn: str, reply: str) -> str:
    turns = f"{{% for message in messages %}}{turn}{{% endfor %}}"
    return f"{start}{turns}{{% if add_generation_prompt %}}{reply}{{% endif %}}"


NEWLINE = "{{ '\\n' }}"
TEXT = {
    "vocab_size": 352,
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "max_position_embeddings": 2048,
    "rms_norm_eps": 1e-4,
}
SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "patch_size": 4,
    "layer_norm_eps": 0.01,
    "hidden_act": "gelu_pytorch_tanh",
}
NORMALISED = {
    "do_convert_rgb": True,
    "do_resize": True,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": [0.5, 0.4, 0.6],
    "image_std": [0.25, 0.3, 0.2],
}


def idefics(model_type: str, name: str) -> MediaCase:
    return MediaCase(
        config={
            "architectures": [f"{name}ForConditionalGeneration"],
            "model_type": model_type,
            "scale_factor": 2,
            "tie_word_embeddings": False,
            "text_config": TEXT | {"model_type": "llama", "rope_theta": 1e3, "pad_token_id": 0},
            "vision_config": SIGLIP | {"model_type": model_type, "image_size": 32},
        },
        processor={
            "preprocessor_config.json": NORMALISED
            | {
                "image_processor_type": f"{name}ImageProcessor",
                "processor_class": f"{name}Processor",
                "do_image_splitting": True,
                "do_pad": True,
                "resample": 1,
                "size": {"longest_edge": 64},
                "max_image_size": {"longest_edge": 32},
            },
            "processor_config.json": {"image_seq_len": 16, "processor_class": f"{name}Processor"},
        },
        configured_tokens={"image_token_id": "<image>"},
        other_tokens=["<global-img>", "<fake_token_around_image>"]
        + [f"<row_{row}_col_{column}>" for row in range(1, 7) for column in range(1, 7)],
        named_tokens={"bos_token": "<|im_start|>", "eos_token": "<end_of_utterance>", "pad_token": "<|im_end|>"},
        template=template(
            "<|im_start|>",
            f"{{{{ message.role | capitalize }}}}: {content('<image>')}<end_of_utterance>{NEWLINE}",
            "Assistant:",
        ),
        parts=[("image", (50, 70)), ("image", (60, 20))],
    )


QWEN_VISION = {
    "depth": 3,
    "hidden_size": 32,
    "intermediate_size": 40,
    "num_heads": 2,
    "hidden_act": "gelu_pytorch_tanh",
    "in_channels": 3,
    "patch_size": 4,
    "spatial_merge_size": 2,
    "temporal_patch_size": 2,
    "num_position_embeddings": 25,
    "out_hidden_size": 32,
}
QWEN_PATCHES = NORMALISED | {
    "patch_size": 4,
    "temporal_patch_size": 2,
    "merge_size": 2,
    "processor_class": "Qwen3VLProcessor",
}
QWEN_ROPE = {"rope_type": "default", "mrope_interleaved": True, "mrope_section": [4, 3, 1]}


def qwen(model_type: str, name: str, text: Config, vision: Config) -> MediaCase:
    marks = [f"<|vision_start|><|{kind}_pad|><|vision_end|>" for kind in ("image", "video")]
    return MediaCase(
        config={
            "architectures": [f"{name}ForConditionalGeneration"],
            "model_type": model_type,
            "tie_word_embeddings": True,
            "text_config": TEXT | {"model_type": f"{model_type}_text", "tie_word_embeddings": True} | text,
            "vision_config": QWEN_VISION | {"model_type": model_type} | vision,
        },
        processor={
            "preprocessor_config.json": QWEN_PATCHES
            | {
                "image_processor_type": "Qwen2VLImageProcessorFast",
                "size": {"shortest_edge": 256, "longest_edge": 10240},
            },
            "video_preprocessor_config.json": QWEN_PATCHES
            | {"video_processor_type": "Qwen3VLVideoProcessor", "size": {"shortest_edge": 256, "longest_edge": 8192}},
        },
        configured_tokens={
            "image_token_id": "<|image_pad|>",
            "video_token_id": "<|video_pad|>",
            "vision_start_token_id": "<|vision_start|>",
            "vision_end_token_id": "<|vision_end|>",
        },
        other_tokens=["<|im_start|>"],
        named_tokens={"eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"},
        template=template(
            "",
            f"<|im_start|>{{{{ message.role }}}}{NEWLINE}{content(*marks)}<|im_end|>{NEWLINE}",
            f"<|im_start|>assistant{NEWLINE}",
        ),
        parts=[("image", (88, 104)), ("video", (4, 24, 16)), ("image", (32, 16))],
    )


def with_transposed_experts(tensors: Tensors) -> Tensors:
    """As Qwen3-VL's mixtures are published: [experts, inputs, outputs]."""
    stacks = ("experts.gate_up_proj", "experts.down_proj")
    return {key: value.mT.contiguous() if key.endswith(stacks) else value for key, value in tensors.items()}


QWEN3_VL_TEXT = {"num_hidden_layers": 3, "rope_theta": 30, "rope_scaling": QWEN_ROPE}
QWEN3_VL = replace(
    qwen("qwen3_vl", "Qwen3VL", QWEN3_VL_TEXT, {"deepstack_visual_indexes": [0, 1]}),
    mistakes=[
        {"text_config": {"rope_scaling": {"mrope_section": [4, 2, 2]}}},
        {"vision_config": {"deepstack_visual_indexes": [0, 2]}},
    ],
    converted=True,
)
# Every expert is chosen, so that no rounding can change the choice.
EXPERTS = {"num_experts": 2, "num_experts_per_tok": 2, "moe_intermediate_size": 48, "num_hidden_layers": 2}
QWEN3_VL_MOE = replace(
    qwen("qwen3_vl_moe", "Qwen3VLMoe", QWEN3_VL_TEXT | EXPERTS, {"depth": 2, "deepstack_visual_indexes": [0]}),
    publish=with_transposed_experts,
)
QWEN3_5 = qwen(
    "qwen3_5",
    "Qwen3_5",
    {
        "layer_types": ["linear_attention", "full_attention"],
        "head_dim": 32,
        "linear_num_key_heads": 1,
        "linear_num_value_heads": 2,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "linear_conv_kernel_dim": 4,
        "rope_parameters": QWEN_ROPE | {"rope_theta": 30, "partial_rotary_factor": 0.5},
    },
    {"depth": 2, "hidden_size": 48, "deepstack_visual_indexes": []},
)


def with_vision_model(tensors: Tensors) -> Tensors:
    """As Gemma 3 is published."""
    return {key.replace("vision_tower.", "vision_tower.vision_model."): value for key, value in tensors.items()}


GEMMA_TOKENS = {"bos_token": "<bos>", "pad_token": "<pad>"}
GEMMA_ROLE = "{{ 'model' if message.role == 'assistant' else message.role }}" + NEWLINE
GEMMA3 = MediaCase(
    config={
        "architectures": ["Gemma3ForConditionalGeneration"],
        "model_type": "gemma3",
        "mm_tokens_per_image": 25,
        "text_config": TEXT
        | {
            "model_type": "gemma3_text",
            "num_hidden_layers": 3,
            "sliding_window": 16,
            "sliding_window_pattern": 2,
            "query_pre_attn_scalar": 16,
            "mm_tokens_per_image": 25,  # Where mlx-vlm looks.
        },
        "vision_config": SIGLIP | {"model_type": "siglip_vision_model", "image_size": 40, "vision_use_head": False},
    },
    processor={
        "preprocessor_config.json": NORMALISED
        | {
            "image_processor_type": "Gemma3ImageProcessor",
            "processor_class": "Gemma3Processor",
            "do_pan_and_scan": None,
            "image_seq_length": 25,
            "resample": 2,
            "size": {"height": 40, "width": 40},
        },
        "processor_config.json": {"image_seq_length": 25, "processor_class": "Gemma3Processor"},
    },
    configured_tokens={
        "boi_token_index": "<start_of_image>",
        "eoi_token_index": "<end_of_image>",
        "image_token_index": "<image_soft_token>",
    },
    other_tokens=["<start_of_turn>"],
    named_tokens=GEMMA_TOKENS
    | {
        "eos_token": "<end_of_turn>",
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    },
    template=template(
        "{{ bos_token }}",
        f"<start_of_turn>{GEMMA_ROLE}{content('<start_of_image>')}<end_of_turn>{NEWLINE}",
        f"<start_of_turn>model{NEWLINE}",
    ),
    parts=[("image", (40, 40))] * 3,
    publish=with_vision_model,
    converted=True,
)

GEMMA4_PATCHES = {
    "do_convert_rgb": True,
    "do_resize": True,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": False,
    "image_mean": [0.0, 0.0, 0.0],
    "image_std": [1.0, 1.0, 1.0],
    "resample": 3,
    "patch_size": 2,
    "pooling_kernel_size": 3,
    "max_soft_tokens": 70,
}
GEMMA4_MARKS = {
    "boi_token": "<|image>",
    "eoi_token": "<image|>",
    "image_token": "<|image|>",
    "boa_token": "<|audio>",
    "eoa_token": "<audio|>",
    "audio_token": "<|audio|>",
}
GEMMA4 = MediaCase(
    config={
        "architectures": ["Gemma4ForConditionalGeneration"],
        "model_type": "gemma4",
        "tie_word_embeddings": True,
        "text_config": TEXT
        | {
            "model_type": "gemma4_text",
            "num_hidden_layers": 3,
            "layer_types": ["sliding_attention", "full_attention", "full_attention"],
            "sliding_window": 48,
            "global_head_dim": 32,
            "num_kv_shared_layers": 1,
            "hidden_size_per_layer_input": 8,
            "vocab_size_per_layer_input": 352,
            "pad_token_id": 7,
            "final_logit_softcapping": 30.0,
            "use_double_wide_mlp": False,
        },
        "vision_config": {
            "model_type": "gemma4_vision",
            "hidden_size": 32,
            "intermediate_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "num_key_value_heads": 2,
            "head_dim": 16,
            "patch_size": 2,
            "pooling_kernel_size": 3,
            "position_embedding_size": 210,
            "rope_parameters": {"rope_type": "default", "rope_theta": 50.0},
            "use_clipped_linears": True,
            "standardize": False,
        },
        "audio_config": {
            "model_type": "gemma4_audio",
            "hidden_size": 32,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "subsampling_conv_channels": [128, 4],
            "attention_logit_cap": 1.5,
            "output_proj_dims": 32,
            "use_clipped_linears": True,
        },
    },
    processor={
        "processor_config.json": {
            "processor_class": "Gemma4Processor",
            "image_seq_length": 70,
            "audio_seq_length": 750,
            "audio_ms_per_token": 40,
            "image_processor": GEMMA4_PATCHES | {"image_processor_type": "Gemma4ImageProcessor"},
            "video_processor": GEMMA4_PATCHES | {"video_processor_type": "Gemma4VideoProcessor", "num_frames": 32},
            "feature_extractor": {
                "feature_extractor_type": "Gemma4AudioFeatureExtractor",
                "feature_size": 128,
                "sampling_rate": 16000,
            },
        }
    },
    configured_tokens={
        f"{key}_index" if key == "eoa_token" else f"{key}_id": mark
        for key, mark in (GEMMA4_MARKS | {"video_token": "<|video|>"}).items()
    },
    other_tokens=["<|turn>"],
    named_tokens=GEMMA_TOKENS | GEMMA4_MARKS | {"eos_token": "<turn|>"},
    template=template(
        "{{ bos_token }}",
        f"<|turn>{GEMMA_ROLE}{content('<|image|>', '<|video|>', '<|audio|>')}<turn|>{NEWLINE}",
        f"<|turn>model{NEWLINE}",
    ),
    parts=[("image", (42, 60)), ("audio", (42000,)), ("audio", (1000,))],
    # Its scores are not scaled down.
    gains={"q_norm.weight": 0.6, "k_norm.weight": 0.6, "position_embedding_table": 4.0, "norm_post_attn.weight": 2.0},
    mistakes=[
        {"text_config": {"use_bidirectional_attention": "vision"}},
        {"text_config": {"pad_token_id": 8}},
        {"vision_config": {"use_clipped_linears": False}},
        {"vision_config": {"rope_parameters": {"rope_theta": 1e4}}},
        {"audio_config": {"use_clipped_linears": False}},
        {"audio_config": {"attention_logit_cap": 50.0}},
    ],
    converted=True,
)
# As the larger ones are.
GEMMA4_BOTH_WAYS = replace(
    GEMMA4,
    config=merged(
        GEMMA4.config,
        {
            "text_config": {
                "use_bidirectional_attention": "vision",
                "layer_types": ["full_attention", "sliding_attention", "full_attention"],
                "num_kv_shared_layers": 0,
                "hidden_size_per_layer_input": 0,
            },
            "vision_config": {"use_clipped_linears": False, "standardize": True, "head_dim": 24},
            "audio_config": None,
        },
    ),
    parts=[("image", (60, 42)), ("video", (2, 30, 84))],
    mistakes=[{"text_config": {"use_bidirectional_attention": None}}, {"vision_config": {"standardize": False}}],
    converted=False,
)

CASES = {
    "idefics3": replace(idefics("idefics3", "Idefics3"), converted=True),
    "smolvlm": replace(idefics("smolvlm", "SmolVLM"), parts=[("image", (30, 64))]),
    "qwen3_vl": QWEN3_VL,
    "qwen3_vl_moe": QWEN3_VL_MOE,
    "qwen3_5": QWEN3_5,
    "gemma3": GEMMA3,
    "gemma4": GEMMA4,
    "gemma4-both-ways": GEMMA4_BOTH_WAYS,
}
