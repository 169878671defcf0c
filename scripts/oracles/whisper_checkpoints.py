"""Writes test/fixtures/speech/models: tiny random Whisper checkpoints, and what the references compute from them.

input.safetensors holds `samples`, float32 at 16 kHz. Each folder holds a checkpoint and expected.safetensors, from
transformers or mlx-whisper in float32:

    mel      float32 [frames, bins]        of the samples, padded with zeros to the window
    encoded  float32 [positions, d_model]
    tokens   uint32  [12]                  the decoder's input
    logits   float32 [12, vocab]

Its expected.json is from openai-whisper, in the terms of DecodingSpec, Decoded, AlignmentSpec and Alignment in
lib/addon/speech.ts. A decoding that `maxTokens` cuts short has no end token in its `logprob`.
"""

import itertools
import json
import shutil
from dataclasses import asdict, dataclass
from pathlib import Path

import mlx.core as mx
import mlx.nn as nn
import mlx_whisper.whisper
import numpy as np
import torch
import whisper_decodings as ids
from mlx.utils import tree_flatten, tree_unflatten
from mlx_whisper.load_models import load_model
from openai_layout import to_openai
from safetensors.numpy import save_file
from speech_audio import RATE, speak
from transformers import GenerationConfig, WhisperConfig, WhisperFeatureExtractor, WhisperForConditionalGeneration
from whisper.model import Whisper, sinusoids
from whisper_decodings import WINDOW, expectations

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/speech/models"
WIDTH = 64
SAMPLES = 44_500
QUANTIZATION = {"group_size": 64, "bits": 4}
TOKENS = [ids.START, ids.GERMAN, ids.TRANSCRIBE, ids.FIRST_TIMESTAMP, 72, 0, 255, 300, 300, 9, ids.VOCAB_SIZE - 1, 101]


@dataclass
class Case:
    alignment_heads: list[list[int]]
    bins: int = 80
    heads: int = 2
    decoder_layers: int = 2
    mlx: bool = False
    quantized: bool = False


CASES = {
    "transformers": Case([[0, 1], [1, 0], [1, 1]]),
    "turbo": Case([[0, 0]], bins=128, heads=1, decoder_layers=1),
    "mlx": Case([[0, 0], [1, 1]], mlx=True),
    "mlx-q4": Case([[0, 1], [1, 0]], mlx=True, quantized=True),
}


def draw(name: str, shape: torch.Size) -> torch.Tensor:
    values = torch.randn(shape)
    if name.endswith("bias"):
        return 0.15 * values
    if "norm" in name:
        return 1 + 0.2 * values
    if "embed" in name:
        return (3 if "decoder.embed_positions" in name else 0.4) * values
    # Queries and keys give scores a deviation above 2, and the rest let the audio count.
    gain = 1.5 if any(part in name for part in ("q_proj", "k_proj", "conv", "encoder_attn")) else 1
    return gain * values / shape[1:].numel() ** 0.5


def random_model(case: Case) -> WhisperForConditionalGeneration:
    hidden = WIDTH * (4 if case.mlx else 2)  # MLX's config has no key for it.
    special = {"bos_token_id": ids.END, "eos_token_id": ids.END, "pad_token_id": ids.END}
    special["decoder_start_token_id"] = ids.START
    config = WhisperConfig(
        vocab_size=ids.VOCAB_SIZE,
        num_mel_bins=case.bins,
        d_model=WIDTH,
        encoder_layers=2,
        decoder_layers=case.decoder_layers,
        encoder_attention_heads=case.heads,
        decoder_attention_heads=case.heads,
        encoder_ffn_dim=hidden,
        decoder_ffn_dim=hidden,
        max_source_positions=WINDOW,
        max_target_positions=256,
        begin_suppress_tokens=None,
        **special,
    )
    model = WhisperForConditionalGeneration(config).eval()
    model.generation_config = GenerationConfig(alignment_heads=case.alignment_heads, **special)
    for name, parameter in model.named_parameters():
        parameter.copy_(draw(name, parameter.shape))
    # The last norm's bias is in every output, so leaning a token's row on it makes that token likelier.
    bias, rows = model.model.decoder.layer_norm.bias, model.model.decoder.embed_tokens.weight
    rows[ids.NO_SPEECH] += 5 * bias / bias.square().sum()
    # The end becomes likely in the last 7 of every 28 positions.
    positions = model.model.decoder.embed_positions.weight
    positions[torch.arange(len(positions)) % 28 >= 21] += 16 * rows[ids.END] / rows[ids.END].norm()
    model.half().float()
    if case.mlx:
        model.model.encoder.embed_positions.weight.copy_(sinusoids(WINDOW, WIDTH))  # MLX's layout does not store them.
    return model


def mlx_name(name: str) -> str:
    return name.replace("mlp.0", "mlp1").replace("mlp.2", "mlp2")


def to_mlx(model: Whisper, quantized: bool) -> dict[str, mx.array]:
    """The weights that the converter in mlx-examples would save. If they are quantized, `model` is rounded to match."""
    converted = mlx_whisper.whisper.Whisper(mlx_whisper.whisper.ModelDimensions(**asdict(model.dims)))
    weights = [
        (mlx_name(name), mx.array((value.transpose(1, 2) if value.ndim == 3 else value).half().contiguous().numpy()))
        for name, value in model.named_parameters()
    ]
    converted.update(tree_unflatten(weights))
    converted.set_alignment_heads(model.alignment_heads.indices().T.numpy())
    if quantized:
        nn.quantize(converted, **QUANTIZATION)
    saved = dict(tree_flatten(converted.parameters()))
    for name, value in model.named_parameters():
        stem = mlx_name(name).removesuffix(".weight")
        if f"{stem}.scales" in saved:
            scales, biases = (saved[f"{stem}.{part}"].astype(mx.float32) for part in ("scales", "biases"))
            value.copy_(torch.tensor(np.array(mx.dequantize(saved[f"{stem}.weight"], scales, biases, **QUANTIZATION))))
    return saved


def save_mlx(folder: Path, model: Whisper, weights: dict[str, mx.array], quantized: bool) -> None:
    config = {**asdict(model.dims), **({"quantization": QUANTIZATION} if quantized else {}), "model_type": "whisper"}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")
    if quantized:
        np.savez(folder / "weights.npz", **weights)
    else:
        mx.save_safetensors(str(folder / "weights.safetensors"), weights)


def run_saved(folder: Path, case: Case, mel: torch.Tensor) -> tuple[np.ndarray, np.ndarray]:
    if case.mlx:
        model = load_model(str(folder))
        model.set_dtype(mx.float32)
        encoded = model.embed_audio(mx.array(mel.T.numpy())[None])
        return np.array(encoded[0]), np.array(model.logits(mx.array([TOKENS]), encoded)[0])
    model = WhisperForConditionalGeneration.from_pretrained(folder, dtype=torch.float32)
    output = model(mel[None], decoder_input_ids=torch.tensor([TOKENS]))
    return output.encoder_last_hidden_state[0].numpy(), output.logits[0].numpy()


def write(name: str, case: Case, samples: np.ndarray) -> None:
    extractor = WhisperFeatureExtractor(feature_size=case.bins, chunk_length=WINDOW // 50)
    mel = extractor(samples, sampling_rate=RATE, return_tensors="pt").input_features[0]
    for seed in itertools.count(1000 * list(CASES).index(name)):
        torch.manual_seed(seed)
        source = random_model(case)
        model = to_openai(source)
        weights = to_mlx(model, case.quantized) if case.mlx else {}
        if expected := expectations(model, mel):
            break
    folder = OUTPUT / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    reference = model(mel[None], torch.tensor([TOKENS]))[0].numpy()
    if case.mlx:
        save_mlx(folder, model, weights, case.quantized)
    else:
        source.half().save_pretrained(folder)
    encoded, logits = run_saved(folder, case, mel)
    np.testing.assert_allclose(logits, reference, atol=2e-3)
    tensors = {"mel": mel.T.numpy(), "encoded": encoded, "tokens": np.array(TOKENS, np.uint32), "logits": logits}
    save_file({key: np.ascontiguousarray(value) for key, value in tensors.items()}, folder / "expected.safetensors")
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")
    print(name, "seed", seed, flush=True)


def main() -> None:
    torch.set_grad_enabled(False)
    torch.set_num_threads(1)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    samples = speak("Seven old mills stand where two slow rivers meet.")[:SAMPLES]
    save_file({"samples": samples}, OUTPUT / "input.safetensors")
    for name, case in CASES.items():
        write(name, case, samples)


if __name__ == "__main__":
    main()
