// The parts of config.json that most families share.

import { damaged, lacking, quoted } from "./errors.js";
import type { TensorInfo } from "./header.js";
import type { Metadata } from "./metadata.js";

export type Config = Record<string, unknown>;

export interface Facts {
  /** The keys under the architecture's name. */
  keys: Metadata;
  tensors: Map<string, TensorInfo>;
  /** Without those that only predict further tokens. */
  layers: number;
  /** The values of rope_freqs.weight. */
  ropeDivisors: number[] | undefined;
}

export function headSize({ keys }: Facts): number {
  const share = Math.floor(keys.count("embedding_length") / (keys.count("attention.head_count") || 1));
  return keys.count("attention.key_length", share);
}

/** The one value that a key has for the chosen layers, whether it is a number or a list. */
export function uniform({ keys, layers }: Facts, key: string, fallback?: number, chosen = (_layer: number) => true) {
  const [value, ...others] = new Set(keys.numbers(key, layers, fallback).filter((_, layer) => chosen(layer)));
  if (others.length > 0) throw lacking(keys.path, `layers that differ in ${key}`);
  return value;
}

export function commonConfig(facts: Facts, firstLayerOnly = false): Config {
  const { keys, tensors, layers } = facts;
  const embedding = tensors.get("token_embd.weight");
  if (!embedding) throw damaged(keys.path, "it has no tensor token_embd.weight");
  if (keys.count("attention.value_length", headSize(facts)) !== headSize(facts)) {
    throw lacking(keys.path, "keys and values of different sizes");
  }
  const heads = keys.count("attention.head_count");
  const chosen = (layer: number) => !firstLayerOnly || layer === 0;
  return {
    vocab_size: embedding.shape[0],
    hidden_size: keys.count("embedding_length"),
    intermediate_size: uniform(facts, "feed_forward_length", 0, chosen) || undefined,
    num_hidden_layers: layers,
    num_attention_heads: heads,
    num_key_value_heads: uniform(facts, "attention.head_count_kv", heads, chosen),
    head_dim: headSize(facts),
    max_position_embeddings: keys.count("context_length"),
    rms_norm_eps: keys.number("attention.layer_norm_rms_epsilon"),
    tie_word_embeddings: !tensors.has("output.weight"),
    attention_bias: tensors.has("blk.0.attn_output.bias"),
    mlp_bias: tensors.has("blk.0.ffn_down.bias"),
    rope_parameters: ropeOf(facts),
  };
}

export function ropeOf(facts: Facts, truncates = true): Config {
  const { keys, ropeDivisors } = facts;
  const scaling = keys.under("rope.scaling");
  const share = keys.count("rope.dimension_count", headSize(facts)) / headSize(facts);
  const plain = {
    rope_theta: keys.number("rope.freq_base", 1e4),
    ...(share !== 1 && { partial_rotary_factor: share }),
  };
  const type = scaling.string("type", "linear");
  const factor = scaling.number("factor", keys.number("rope.scale_linear", 1)) || 1;
  if (type === "none" || (type === "linear" && factor === 1)) {
    return ropeDivisors
      ? { ...plain, rope_type: "divided", factors: ropeDivisors }
      : { ...plain, rope_type: "default" };
  }
  if (ropeDivisors || (type !== "linear" && type !== "yarn")) {
    throw lacking(keys.path, `the RoPE scaling ${quoted(type)}${ropeDivisors ? " beside rope_freqs.weight" : ""}`);
  }
  if (type === "linear") return { ...plain, rope_type: type, factor };
  return {
    ...plain,
    rope_type: type,
    factor,
    original_max_position_embeddings: scaling.count("original_context_length", keys.count("context_length")),
    beta_fast: scaling.numberIfAny("yarn_beta_fast"),
    beta_slow: scaling.numberIfAny("yarn_beta_slow"),
    attention_factor: scaling.numberIfAny("yarn_attn_factor"),
    truncate: scaling.flag("yarn_truncate", truncates),
  };
}

/** Whether each layer is other than one of full attention: as listed, or else all but the last of each `period`. */
export function layerPattern({ keys, layers }: Facts, listKey: string, period: () => number): boolean[] {
  if (keys.isList(listKey)) return keys.numbers(listKey, layers).map(Boolean);
  const every = period();
  return Array.from({ length: layers }, (_, layer) => (layer + 1) % every !== 0);
}

export function windows(facts: Facts, period: number, fallback?: number) {
  const key = "attention.sliding_window_pattern";
  const size = facts.keys.count("attention.sliding_window", fallback);
  const slides = layerPattern(facts, key, () => facts.keys.count(key, period)).map((slides) => slides && size > 0);
  return {
    sliding_window: size || undefined,
    layer_types: slides.map((slides) => (slides ? "sliding_attention" : "full_attention")),
  };
}
