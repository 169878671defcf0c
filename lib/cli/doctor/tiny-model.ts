// A seeded Llama, small enough to compute in plain JavaScript.

import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type DType, Tensor } from "../../index.js";

/** Real models' head size, since a GPU picks its attention kernel by that. */
export const SHAPE = { vocab: 94, hidden: 128, inner: 256, layers: 2, heads: 2, kvHeads: 1, headSize: 64 };
export const ROPE_THETA = 10_000;
export const NORM_EPSILON = 1e-5;
const GROUP = 64;
/** The vocabulary is printable ASCII, from "!" on. */
const FIRST_CHARACTER = 33;

export interface Format {
  dtype: DType;
  bits?: 4 | 8;
}

/** By their names in the checkpoint, without ".weight". Matrices are [outputs, inputs]. */
export type Weights = Map<string, number[]>;

export const spell = (tokens: number[]) => String.fromCharCode(...tokens.map((token) => token + FIRST_CHARACTER));

/** The function that it gives draws whole numbers below a bound. */
export function seeded(seed: number): (count: number, bound: number) => number[] {
  let state = seed;
  return (count, bound) =>
    Array.from({ length: count }, () => {
      state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
      return Math.floor((state / 2 ** 32) * bound);
    });
}

function shapes(): [name: string, rows: number, columns?: number][] {
  const { vocab, hidden, inner, layers, heads, kvHeads, headSize } = SHAPE;
  const layer = (at: string): ReturnType<typeof shapes> => [
    [`${at}.input_layernorm`, hidden],
    [`${at}.self_attn.q_proj`, heads * headSize, hidden],
    [`${at}.self_attn.k_proj`, kvHeads * headSize, hidden],
    [`${at}.self_attn.v_proj`, kvHeads * headSize, hidden],
    [`${at}.self_attn.o_proj`, hidden, heads * headSize],
    [`${at}.post_attention_layernorm`, hidden],
    [`${at}.mlp.gate_proj`, inner, hidden],
    [`${at}.mlp.up_proj`, inner, hidden],
    [`${at}.mlp.down_proj`, hidden, inner],
  ];
  return [
    ["model.embed_tokens", vocab, hidden],
    ...Array.from({ length: layers }, (_, index) => layer(`model.layers.${index}`)).flat(),
    ["model.norm", hidden],
    ["lm_head", vocab, hidden],
  ];
}

/** Attention is sharp enough for positions to matter, and the rest is tame enough not to magnify rounding. */
function spreadOf(name: string): number {
  if (name === "model.embed_tokens") return 2;
  return /[qk]_proj$/.test(name) ? 1 / 2 : 1 / 4;
}

/** MLX's layout: the first code lies in a word's lowest bits. */
function pack(codes: number[], bits: number): Uint32Array {
  const words = new Uint32Array((codes.length * bits) / 32);
  for (const [i, code] of codes.entries()) (words[(i * bits) >> 5] as number) |= code << ((i * bits) % 32);
  return words;
}

function textFiles({ bits }: Format): Record<string, object> {
  const byteLevel = { type: "ByteLevel", add_prefix_space: false, trim_offsets: false, use_regex: false };
  const vocab = Object.fromEntries(Array.from({ length: SHAPE.vocab }, (_, token) => [spell([token]), token]));
  return {
    "tokenizer.json": { pre_tokenizer: byteLevel, decoder: byteLevel, model: { type: "BPE", vocab, merges: [] } },
    "config.json": {
      model_type: "llama",
      vocab_size: SHAPE.vocab,
      hidden_size: SHAPE.hidden,
      intermediate_size: SHAPE.inner,
      num_hidden_layers: SHAPE.layers,
      num_attention_heads: SHAPE.heads,
      num_key_value_heads: SHAPE.kvHeads,
      max_position_embeddings: 256,
      rms_norm_eps: NORM_EPSILON,
      rope_theta: ROPE_THETA,
      tie_word_embeddings: false,
      ...(bits && { quantization: { bits, group_size: GROUP } }),
    },
  };
}

/** Each weight is a small integer times a power of two, so that every format stores exactly the values returned. */
export async function writeCheckpoint(folder: string, format: Format): Promise<Weights> {
  const { dtype, bits } = format;
  const levels = 2 ** (bits ?? 8);
  const draw = seeded(1);
  const weights: Weights = new Map();
  const tensors: Record<string, Tensor> = {};
  for (const [name, rows, columns] of shapes()) {
    if (!columns) {
      const gains = draw(rows, 16).map((step) => 0.5 + step / 16);
      weights.set(name, gains);
      tensors[`${name}.weight`] = Tensor.from(gains, [rows], dtype);
      continue;
    }
    const codes = draw(rows * columns, levels);
    const scales = draw(codes.length / GROUP, 2).map((shift) => (2 ** -shift * spreadOf(name)) / levels);
    const biases = draw(scales.length, 2).map((step, group) => (scales[group] as number) * (step - levels / 2));
    const values = codes.map((code, i) => {
      const group = Math.floor(i / GROUP);
      return code * (scales[group] as number) + (biases[group] as number);
    });
    weights.set(name, values);
    if (bits) {
      tensors[`${name}.weight`] = Tensor.from(pack(codes, bits), [rows, (columns * bits) / 32]);
      tensors[`${name}.scales`] = Tensor.from(scales, [rows, columns / GROUP], dtype);
      tensors[`${name}.biases`] = Tensor.from(biases, [rows, columns / GROUP], dtype);
    } else {
      tensors[`${name}.weight`] = Tensor.from(values, [rows, columns], dtype);
    }
  }
  await Tensor.save(join(folder, "model.safetensors"), tensors);
  for (const [name, json] of Object.entries(textFiles(format)))
    await writeFile(join(folder, name), JSON.stringify(json));
  return weights;
}
