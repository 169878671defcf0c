"""Writes test/fixtures/diffusion: a tiny random DiffusionGemma, and what transformers makes of it.

expected.safetensors holds the logits of two steps, the second conditioned on the first:

    prompt    uint32  [124]
    canvases  uint32  [2, canvas]
    logits    float32 [2, canvas, vocab]
    expected  float32 [canvas, hidden]    the mean embeddings that the second step is given

expected.json holds whole replies, with the best token in place of each draw. The random tokens are those of C++'s
mt19937_64 for the seed. transformers has no acceptance by confidence, so that rule is mlx-vlm's.
"""

import json
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import patch

import mlx.core as mx
import numpy as np
import torch
from checkpoint_case import EOS_ID, VOCAB_SIZE, Config, without
from checkpoint_families import GEMMA4_GAINS, GEMMA4_MOE, GEMMA4_TOWERS
from checkpoint_reference import set_up
from checkpoint_weights import GAINS, copy_weights, random_values, write_json
from mlx_vlm.generate.diffusion import _diffusion_confidence_transfer_mask
from safetensors.numpy import save_file
from transformers import DiffusionGemmaConfig, DiffusionGemmaForBlockDiffusion
from transformers.models.diffusion_gemma import generation_diffusion_gemma as generation

OUTPUT = Path(__file__).resolve().parents[2] / "test/fixtures/diffusion"
CANVAS, BLOCKS = 8, 3
TEXT = without(GEMMA4_MOE, "architectures", "enable_moe_block", "attention_k_eq_v", "final_logit_softcapping")
CONFIG: Config = {
    "architectures": ["DiffusionGemmaForBlockDiffusion"],
    "model_type": "diffusion_gemma",
    "canvas_length": CANVAS,
    "eos_token_id": EOS_ID,
    "image_token_id": VOCAB_SIZE,
    "text_config": TEXT | {"model_type": "diffusion_gemma_text"},
    "vision_config": GEMMA4_TOWERS["vision_config"],
}
GENERATION: Config = {
    "max_denoising_steps": 6,
    "t_min": 0.3,
    "t_max": 0.9,
    "stability_threshold": 1,
    "confidence_threshold": 1.6,
    "sampler_config": {"_cls_name": "EntropyBoundSamplerConfig", "entropy_bound": 1.5},
}
# Sharp predictions from weak layers. With strong ones, the least rounding changes a whole reply.
CALMER = {".norm.weight": 2.5, "post_attention_layernorm.weight": 0.6, "post_feedforward_layernorm.weight": 0.6}
# Noise of this deviation in the logits must leave a reply as it is, which shows that it has no near tie.
JITTER = 0.004


def mersenne_twister(seed: int) -> Iterator[int]:
    size, mask = 312, 2**64 - 1
    state = [seed]
    while len(state) < size:
        state.append((6364136223846793005 * (state[-1] ^ state[-1] >> 62) + len(state)) & mask)
    while True:
        for i in range(size):
            joined = state[i] >> 31 << 31 | state[(i + 1) % size] & 2**31 - 1
            x = state[i] = state[(i + 156) % size] ^ joined >> 1 ^ (joined & 1) * 0xB5026F5AA96619E9
            x ^= x >> 29 & 0x5555555555555555
            x ^= x << 17 & 0x71D67FFFEDA60000
            x ^= x << 37 & 0xFFF7EEE000000000
            yield x ^ x >> 43


class ConfidenceSampler(generation.EntropyBoundSampler):
    """Also serves as the criterion for stopping, since it ends a block once every position is kept."""

    def __init__(self, threshold: float) -> None:
        self.threshold, self.canvas_length, self.vocab_size = threshold, CANVAS, VOCAB_SIZE
        self.usual = generation.StableAndConfidentStoppingCriteria(1, GENERATION["confidence_threshold"])

    def reset(self) -> None:
        self.accepted_token_mask = torch.zeros(1, CANVAS, dtype=torch.bool)
        self.usual.reset()

    def accept_canvas(self, current: torch.Tensor, drawn: torch.Tensor, logits: torch.Tensor, _: Any) -> torch.Tensor:
        chances = mx.array(logits.softmax(-1).gather(-1, drawn[..., None])[..., 0].numpy())
        open_ = mx.array(~self.accepted_token_mask.numpy())
        taken = torch.tensor(np.array(_diffusion_confidence_transfer_mask(chances, open_, self.threshold)))
        self.accepted_token_mask |= taken
        return drawn.where(taken, current)

    def __call__(self, best: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
        return self.usual(best, logits) | self.accepted_token_mask.all(-1)


def write_model() -> Any:
    model = DiffusionGemmaForBlockDiffusion(DiffusionGemmaConfig.from_dict(json.loads(json.dumps(CONFIG))))
    generator, stored = torch.Generator().manual_seed(0), model.state_dict()
    gains = GAINS | GEMMA4_GAINS | CALMER
    for path, tensor in [*model.named_parameters(), *model.named_buffers()]:
        if path in stored:
            tensor.copy_(random_values(path, tensor, gains, generator))
    with tempfile.TemporaryDirectory() as scratch:
        model.half().save_pretrained(scratch)
        copy_weights(Path(scratch), OUTPUT)
    write_json(OUTPUT / "config.json", CONFIG)
    write_json(OUTPUT / "generation_config.json", GENERATION)
    return DiffusionGemmaForBlockDiffusion.from_pretrained(OUTPUT, dtype=torch.float32, attn_implementation="eager")


def write_logits(model: Any, prompt: torch.Tensor) -> None:
    canvases = torch.randint(VOCAB_SIZE, (2, CANVAS))
    first = model(input_ids=prompt, decoder_input_ids=canvases[:1]).logits
    second = model(input_ids=prompt, decoder_input_ids=canvases[1:], self_conditioning_logits=first).logits
    expected = {
        "prompt": prompt[0].numpy().astype(np.uint32),
        "canvases": canvases.numpy().astype(np.uint32),
        "logits": torch.cat([first, second]).numpy(),
        "expected": (first[0].softmax(-1) @ model.model.decoder.embed_tokens(torch.arange(VOCAB_SIZE))).numpy(),
    }
    save_file(expected, OUTPUT / "expected.safetensors")


def denoise(model: Any, prompt: torch.Tensor, seed: int, options: Config, jitter: float = 0) -> tuple[list[int], int]:
    """The tokens, and how many steps they took."""
    noise, steps = mersenne_twister(seed), []
    settings = json.loads(json.dumps(GENERATION))
    settings["max_denoising_steps"] = options.get("steps", settings["max_denoising_steps"])
    settings["sampler_config"]["entropy_bound"] = options.get("entropyBound", settings["sampler_config"]["entropy_bound"])
    config = generation.DiffusionGemmaGenerationConfig(**settings, max_new_tokens=BLOCKS * CANVAS, eos_token_id=-1)
    sampler = ConfidenceSampler(options["confidence"]) if "confidence" in options else model._prepare_sampler(config)
    sampler.initialize_canvas = lambda *_, **__: torch.tensor([[next(noise) % VOCAB_SIZE for _ in range(CANVAS)]])
    stopping = sampler if "confidence" in options else model._prepare_diffusion_stopping_criteria(config)
    with (
        patch("torch.multinomial", lambda chances, num_samples: chances.argmax(-1, keepdim=True)),
        patch.object(model, "_prepare_sampler", lambda _: sampler),
        patch.object(model, "_prepare_diffusion_stopping_criteria", lambda _: stopping),
        model.lm_head.register_forward_hook(lambda _, __, out: steps.append(1) or out + jitter * torch.randn_like(out)),
    ):
        return model.generate(prompt, generation_config=config).sequences[0, prompt.shape[1] :].tolist(), len(steps)


def clear_case(model: Any, prompt: torch.Tensor, options: Config, ends_early: bool = False) -> Config:
    for seed in range(60):
        found = denoise(model, prompt, seed, options)
        if ends_early and found[1] > (BLOCKS - 1) * options["steps"]:
            continue
        if all(denoise(model, prompt, seed, options, JITTER) == found for _ in range(6)):
            print(f"{options}: seed {seed}, {found[1]} steps, {found[0]}")
            return {"seed": seed, "diffusion": options, "tokens": found[0], "steps": found[1]}
    raise AssertionError(f"Every reply with {options} has a near tie.")


def main() -> None:
    set_up()
    torch.manual_seed(0)
    shutil.rmtree(OUTPUT, ignore_errors=True)
    model = write_model()
    # Its first canvas crosses the end of a page.
    prompt = torch.randint(VOCAB_SIZE, (1, 124))
    write_logits(model, prompt)
    choices: list[Config] = [{}, {"steps": 3, "entropyBound": 0.2}, {"confidence": 0.7}]
    cases = [clear_case(model, prompt, options) for options in choices]
    cases.append(clear_case(model, prompt, {"steps": 10, "entropyBound": 100.0}, ends_early=True))
    cases.append(clear_case(model, prompt, {"steps": 12, "confidence": 0.5}, ends_early=True))
    write_json(OUTPUT / "expected.json", cases)


if __name__ == "__main__":
    main()
