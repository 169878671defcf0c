"""Writes test/fixtures/drafters: tiny random drafters as they are published, and what their references guess.

Each folder holds config.json, weights and expected.safetensors. `target` names the fixture of the model that it serves;
without that file, the folder is a whole model with its own head.

    tokens   uint32  [150 or 300]    the text so far, of which the last token has yet to run
    logits   float32 [depth, vocab]  for each guess; -inf where the drafter computes none
    guesses  uint32  [depth]
    chances  float32 [depth]         from a head of confidence, if there is one

The model's hidden states come from transformers. So does Gemma 4's assistant; the other drafters run in mlx-vlm.
"""

import json
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import mlx.core as mx
import mlx.nn as nn
import numpy as np
import torch
from checkpoint_case import VOCAB_SIZE, Config, Tensors, without
from checkpoint_reference import set_up, transformers_model
from checkpoint_weights import GAINS, random_values, seed_of, write_json
from mlx.utils import tree_flatten
from mlx_vlm.speculative.drafters import get_mtp_splitter
from mlx_vlm.utils import get_model_and_args, load_model
from safetensors.numpy import save_file as save_arrays
from safetensors.torch import load_file, save_file
from transformers import Gemma4AssistantConfig, Gemma4AssistantForCausalLM

FIXTURES = Path(__file__).resolve().parents[2] / "test/fixtures"
OUTPUT = FIXTURES / "drafters"
DEPTH = 4
SLIDING, FULL = "sliding_attention", "full_attention"


@dataclass
class Target:
    name: str
    config: Config
    model: Any
    tokens: list[int]
    layer_outputs: list[torch.Tensor]
    # After the last norm.
    hidden: torch.Tensor

    def for_mlx(self) -> SimpleNamespace:
        """The parts that mlx-vlm's drafters borrow."""
        embeddings = self.model.get_input_embeddings()
        table = nn.Embedding(*embeddings.weight.shape)
        table.weight = to_mlx(embeddings.weight)
        head = to_mlx(self.model.get_output_embeddings().weight)
        body = SimpleNamespace(
            embed_tokens=table, embed_scale=float(getattr(embeddings, "embed_scale", 1)), layers=self.layer_outputs
        )
        return SimpleNamespace(
            model=body,
            lm_head=lambda x: x @ head.T,
            config=SimpleNamespace(**self.config),
            rollback_speculative_cache=print,
        )


class Recorder:
    """A greedy sampler that keeps what it is shown."""

    def __init__(self) -> None:
        self.logits: list[np.ndarray] = []

    def __call__(self, logits: mx.array) -> mx.array:
        self.logits.extend(np.array(logits).reshape(-1, VOCAB_SIZE))
        return mx.argmax(logits, axis=-1)


def to_mlx(tensor: torch.Tensor) -> mx.array:
    return mx.array(tensor.float().numpy())


def run_target(name: str) -> Target:
    folder = FIXTURES / "models" / name
    config = json.loads((folder / "config.json").read_text())
    model = transformers_model(folder, config)
    tokens = load_file(folder / "expected.safetensors")["tokens"].tolist()
    outputs: list[torch.Tensor] = []
    hooks = [
        layer.register_forward_hook(lambda _, __, out: outputs.append(out[0] if isinstance(out, tuple) else out))
        for layer in model.model.layers
    ]
    hidden = model.model(input_ids=torch.tensor([tokens[:-1]]), use_cache=False).last_hidden_state
    for hook in hooks:
        hook.remove()
    return Target(name, config, model, tokens, outputs, hidden)


def randomized(name: str, initial: Tensors, dtype: torch.dtype) -> Tensors:
    generator = torch.Generator().manual_seed(seed_of(name))
    return {key: random_values(key, value, GAINS, generator).to(dtype) for key, value in sorted(initial.items())}


def write_weights(folder: Path, config: Config, tensors: Tensors) -> None:
    write_json(folder / "config.json", config)
    save_file(tensors, folder / "model.safetensors", {"format": "pt"})


def write_expected(folder: Path, target: Target, logits: Any, guesses: Any, **more: np.ndarray) -> None:
    expected = {
        "tokens": np.array(target.tokens, np.uint32),
        "logits": np.array(logits, np.float32)[:DEPTH],
        "guesses": np.array(guesses).astype(np.uint32).reshape(-1)[:DEPTH],
    }
    save_arrays(expected | more, folder / "expected.safetensors")
    best = np.sort(expected["logits"])[:, -2:]
    print(f"{folder.name}: guesses {expected['guesses']}, the least margin is {(best[:, 1] - best[:, 0]).min():.3f}")


def load_drafter(folder: Path) -> Any:
    drafter = load_model(folder)
    drafter.set_dtype(mx.float32)
    return drafter


def write_mtp(name: str, base: str, layer: int, prefixes: tuple[str, str], norms: list[str], joiner: str) -> None:
    """A model with its own head, and that head alone as mlx-vlm splits it off."""
    target = run_target(base)
    stored = load_file(FIXTURES / "models" / base / "model.safetensors")
    prefix, layer_prefix = prefixes
    tensors = {key: value for key, value in stored.items() if not key.startswith(prefix)}
    like = f"model.layers.{layer}."
    head = {layer_prefix + key.removeprefix(like): value for key, value in tensors.items() if key.startswith(like)}
    if base.startswith("glm"):
        head |= {key.replace("model.layers.0.", prefix): value for key, value in tensors.items() if ".0.self_attn" in key}
    size = target.config["hidden_size"]
    head |= {f"{prefix}{norm}.weight": torch.ones(size) for norm in norms}
    head[f"{prefix}{joiner}.weight"] = torch.ones(size, 2 * size)
    if base.startswith("qwen"):
        head = {key: torch.zeros_like(value) for key, value in head.items()}
    whole, split = OUTPUT / name, OUTPUT / f"{name}-split"
    write_weights(whole, target.config, tensors | randomized(name, head, stored["model.embed_tokens.weight"].dtype))

    with tempfile.TemporaryDirectory() as scratch:
        source = Path(scratch) / "source"
        shutil.copytree(whole, source)
        model_type = target.config["model_type"].removesuffix("_text")
        write_json(source / "config.json", target.config | {"model_type": model_type, "text_config": target.config})
        # In float32, so that adding one to the gains rounds nothing.
        save_file({k: v.float() for k, v in load_file(whole / "model.safetensors").items()}, source / "model.safetensors")
        get_mtp_splitter(model_type).split(str(source), str(Path(scratch) / "split"))
        split.mkdir()
        for file in ("config.json", "model.safetensors"):
            shutil.copy(Path(scratch) / "split" / file, split)
    (split / "target").write_text(base)

    drafter, sampler, hidden = load_drafter(split), Recorder(), to_mlx(target.hidden)
    drafter.reset(target.for_mlx())
    drafter.prefill_from_target_hidden(mx.array([target.tokens[:-1]]), hidden, target.tokens[-1], sampler)
    guesses = drafter.draft_block(target.tokens[-1], hidden[:, -1:], None, DEPTH + 1, sampler)
    for folder in (whole, split):
        write_expected(folder, target, sampler.logits, guesses)


def write_assistant(name: str, more: Config) -> None:
    target, folder = run_target("gemma4"), OUTPUT / name
    text = without(target.config, "architectures", "final_logit_softcapping") | {
        "hidden_size": 24,
        "num_hidden_layers": 2,
        "layer_types": [SLIDING, FULL],
        "use_double_wide_mlp": False,
        "hidden_size_per_layer_input": 0,
        "vocab_size_per_layer_input": 0,
    }
    config = {"model_type": "gemma4_assistant", "backbone_hidden_size": 32, "text_config": text} | more
    model = Gemma4AssistantForCausalLM(Gemma4AssistantConfig.from_dict(json.loads(json.dumps(config)))).float().eval()
    initial = without(model.state_dict(), "lm_head.weight", "masked_embedding.token_ordering")
    tensors = randomized(name, initial, torch.float16)
    if model.masked_embedding:
        tensors["masked_embedding.token_ordering"] = torch.randperm(VOCAB_SIZE, generator=torch.manual_seed(0))
    model.load_state_dict(tensors, strict=False)
    write_weights(folder, config, tensors)
    (folder / "target").write_text(target.name)

    # The last step is of one token, as in decoding, so that the window is the model's own.
    ids = torch.tensor([target.tokens])
    cache = target.model(input_ids=ids[:, :-2], use_cache=True).cache
    step = target.model(input_ids=ids[:, -2:-1], cache=cache, return_shared_kv_states=True)
    token, hidden, logits = ids[:, -1:], target.hidden[:, -1:], []
    for _ in range(DEPTH):
        out = model(
            inputs_embeds=torch.cat([target.model.get_input_embeddings()(token), hidden], -1),
            position_ids=torch.tensor([[len(target.tokens) - 1]]),
            shared_kv_states=step.shared_kv_states,
        )
        token, hidden, row = out.logits.argmax(-1), out.last_hidden_state, out.logits[0, 0]
        logits.append(row.where(row > row.min(), -torch.inf).numpy() if model.masked_embedding else row.numpy())
    write_expected(folder, target, logits, np.argmax(logits, -1))


def normalize_values(drafter: Any) -> None:
    """DeepSpec, whose weights these are, gives the values an RMS norm without gains. mlx-vlm leaves it out."""

    def projection(attention: Any) -> Callable[[mx.array], tuple[mx.array, mx.array]]:
        def project(x: mx.array) -> tuple[mx.array, mx.array]:
            keys = attention.k_proj(x)
            heads = mx.unflatten(keys, -1, (-1, attention.head_dim))
            return keys, mx.fast.rms_norm(heads, None, drafter.config.rms_norm_eps).reshape(keys.shape)

        return project

    drafter._project_context_kv = lambda _: None
    for layer in drafter.layers:
        layer.self_attn._project_kv = projection(layer.self_attn)


def write_block(name: str, base: str, config: Config) -> None:
    target, folder = run_target(base), OUTPUT / name
    module, _ = get_model_and_args(config)
    blank = module.Model(module.ModelConfig.from_dict(config))
    initial = {key: torch.ones(value.shape) for key, value in tree_flatten(blank.parameters())}
    tensors = randomized(name, initial, torch.float16)
    write_weights(folder, config, {key.replace("codebook.weight", "codebook"): value for key, value in tensors.items()})
    (folder / "target").write_text(base)

    drafter, sampler = load_drafter(folder), Recorder()
    if config["model_type"] == "gemma4_text":
        normalize_values(drafter)
    taps = to_mlx(torch.cat([target.layer_outputs[i] for i in drafter.config.target_layer_ids], -1))
    blocks: list[mx.array] = []
    logits_of = drafter._logits
    drafter._logits = lambda hidden: logits_of(blocks.append(hidden) or hidden)
    last = target.tokens[-1]
    guesses = drafter.draft_block(last, taps, drafter.reset(target.for_mlx()), drafter.config.block_size, sampler)
    more = {}
    if getattr(drafter, "confidence_head", None):
        more["chances"] = np.array(drafter.confidence(blocks[0], mx.array([last]), guesses))[0, :DEPTH]
    write_expected(folder, target, sampler.logits or logits_of(blocks[0])[0], guesses, **more)


QWEN_BLOCK: Config = {
    "model_type": "qwen3",
    "vocab_size": VOCAB_SIZE,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "num_key_value_heads": 1,
    "head_dim": 16,
    "hidden_act": "silu",
    "rms_norm_eps": 0.004,
    "rope_theta": 2000.0,
    "max_position_embeddings": 1024,
    "num_target_layers": 3,
}
TAPS: Config = {"mask_token_id": 299, "target_layer_ids": [0, 2]}
MARKOV: Config = {"markov_rank": 8, "enable_confidence_head": True, "confidence_head_with_markov": True}
WINDOWED: Config = {"layer_types": [SLIDING, FULL], "sliding_window": 24}
SELECTOR: Config = {"conv_kernel_size": 2, "conv_group_size": 8, "selector_rank": 8, "selector_top_k": 4}


def main() -> None:
    set_up()
    shutil.rmtree(OUTPUT, ignore_errors=True)
    qwen = (("mtp.", "mtp.layers.0."), ["pre_fc_norm_embedding", "pre_fc_norm_hidden", "norm"], "fc")
    write_mtp("qwen3_5-mtp", "qwen3_5", 1, *qwen)
    write_mtp("qwen3_5_moe-mtp", "qwen3_5_moe", 1, *qwen)
    write_mtp("glm-mtp", "glm_moe_dsa", 2, ("model.layers.3.",) * 2, ["enorm", "hnorm", "shared_head.norm"], "eh_proj")
    write_assistant("gemma4-assistant", {})
    clusters = {"use_ordered_embeddings": True, "num_centroids": 43, "centroid_intermediate_top_k": 5}
    write_assistant("gemma4-assistant-clusters", clusters)

    dflash = {"architectures": ["DFlashDraftModel"], "block_size": 6, "dflash_config": TAPS}
    write_block("dflash", "qwen3_5", QWEN_BLOCK | WINDOWED | dflash)
    second = TAPS | SELECTOR | {"block_size": 6, "input_embedding_scale": 2.0, "output_multiplier": 0.7}
    write_block("dflash2", "qwen3_5", QWEN_BLOCK | {"architectures": ["DFlash2DraftModel"], "dflash_config": second})
    write_block("dspark", "qwen3_5", QWEN_BLOCK | TAPS | MARKOV | {"architectures": ["Qwen3DSparkModel"], "block_size": 5})
    gemma = json.loads((FIXTURES / "models/gemma4-moe/config.json").read_text()) | TAPS | MARKOV
    gemma |= {"architectures": ["Gemma4DSparkModel"], "block_size": 7, "num_target_layers": 5}
    write_block("gemma4-dspark", "gemma4", gemma | {"layer_types": [FULL, FULL], "enable_moe_block": False})


if __name__ == "__main__":
    main()
