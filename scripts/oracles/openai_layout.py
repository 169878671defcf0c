"""Moves a transformers Whisper into openai-whisper's classes, whose own checkpoints are not on the Hub."""

import torch
from transformers import WhisperForConditionalGeneration
from whisper.model import ModelDimensions, Whisper

RENAMES = [
    ("coder.layer_norm", "coder.ln"),
    ("encoder.ln", "encoder.ln_post"),
    ("layers", "blocks"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("attn_layer_norm", "attn_ln"),
    ("final_layer_norm", "mlp_ln"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]


def rename(name: str) -> str:
    for old, new in RENAMES:
        name = name.replace(old, new)
    return name


def to_openai(source: WhisperForConditionalGeneration) -> Whisper:
    config = source.config
    model = Whisper(
        ModelDimensions(
            n_mels=config.num_mel_bins,
            n_audio_ctx=config.max_source_positions,
            n_audio_state=config.d_model,
            n_audio_head=config.encoder_attention_heads,
            n_audio_layer=config.encoder_layers,
            n_vocab=config.vocab_size,
            n_text_ctx=config.max_target_positions,
            n_text_state=config.d_model,
            n_text_head=config.decoder_attention_heads,
            n_text_layer=config.decoder_layers,
        )
    )
    # Replaced rather than loaded, since a tiny checkpoint's MLP need not be four times as wide as the model.
    weights = {rename(name): value for name, value in source.model.state_dict().items()}
    assert weights.keys() == model.state_dict().keys()
    for name, value in weights.items():
        owner, _, attribute = name.rpartition(".")
        getattr(model.get_submodule(owner), attribute).data = value
    heads = torch.zeros(config.decoder_layers, config.decoder_attention_heads, dtype=torch.bool)
    for layer, head in source.generation_config.alignment_heads:
        heads[layer, head] = True
    model.register_buffer("alignment_heads", heads.to_sparse(), persistent=False)
    return model.eval()
