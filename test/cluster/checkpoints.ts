// Random checkpoints of four layers whose heads divide by four, which those in test/fixtures are too small for.

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkpoint, VOCAB } from "../model/support.js";
import { seeded } from "../support.js";

export const HIDDEN = 128;
export const LAYERS = 4;
const HEAD = 32;
const INNER = 256;
const EXPERTS = 4;

type Shapes = Record<string, number[]>;

const mlp = (path: string, inner: number): Shapes => ({
  [`${path}.gate_proj.weight`]: [inner, HIDDEN],
  [`${path}.up_proj.weight`]: [inner, HIDDEN],
  [`${path}.down_proj.weight`]: [HIDDEN, inner],
});

const attention = (gated: boolean): Shapes => ({
  "self_attn.q_proj.weight": [(gated ? 8 : 4) * HEAD, HIDDEN],
  "self_attn.k_proj.weight": [4 * HEAD, HIDDEN],
  "self_attn.v_proj.weight": [4 * HEAD, HIDDEN],
  "self_attn.o_proj.weight": [HIDDEN, 4 * HEAD],
  "self_attn.q_norm.weight": [HEAD],
  "self_attn.k_norm.weight": [HEAD],
});

const deltaNet: Shapes = {
  "linear_attn.in_proj_qkv.weight": [12 * HEAD, HIDDEN],
  "linear_attn.in_proj_z.weight": [4 * HEAD, HIDDEN],
  "linear_attn.in_proj_a.weight": [4, HIDDEN],
  "linear_attn.in_proj_b.weight": [4, HIDDEN],
  "linear_attn.conv1d.weight": [12 * HEAD, 1, 4],
  "linear_attn.A_log": [4],
  "linear_attn.dt_bias": [4],
  "linear_attn.norm.weight": [HEAD],
  "linear_attn.out_proj.weight": [HIDDEN, 4 * HEAD],
};

const experts = Array.from({ length: EXPERTS }, (_, i) => mlp(`mlp.experts.${i}`, INNER / 2));

const KINDS = {
  dense: {
    config: { model_type: "qwen3" },
    layer: (_: number, inner: number) => ({ ...attention(false), ...mlp("mlp", inner) }),
  },
  mixture: {
    config: { model_type: "qwen3_moe", num_experts: EXPERTS, num_experts_per_tok: 2, moe_intermediate_size: INNER / 2 },
    layer: (): Shapes => Object.assign({ "mlp.gate.weight": [EXPERTS, HIDDEN] }, attention(false), ...experts),
  },
  // In a pipeline, its first rank has no attention, and its last has no recurrent state.
  hybrid: {
    config: {
      model_type: "qwen3_5_text",
      linear_num_key_heads: 4,
      linear_num_value_heads: 4,
      linear_key_head_dim: HEAD,
      linear_value_head_dim: HEAD,
      rope_parameters: { partial_rotary_factor: 0.5, mrope_section: [3, 3, 2] },
    },
    layer: (index: number) => ({ ...(index < 3 ? deltaNet : attention(true)), ...mlp("mlp", INNER) }),
  },
};
export type Kind = keyof typeof KINDS;

function safetensors(shapes: Shapes, seed: number): Buffer {
  const { below } = seeded(seed);
  const header: Record<string, object> = {};
  let end = 0;
  const tensors = Object.entries(shapes).map(([name, shape]) => {
    const [centre, spread] = shape.length === 1 ? [1, 0.3] : [0, Math.sqrt(3 / (shape.at(-1) as number))];
    const values = new Float32Array(shape.reduce((count, extent) => count * extent));
    for (let i = 0; i < values.length; i++) values[i] = centre + spread * (below(2001) / 1000 - 1);
    header[name] = { dtype: "F32", shape, data_offsets: [end, end + values.byteLength] };
    end += values.byteLength;
    return Buffer.from(values.buffer);
  });
  const text = Buffer.from(JSON.stringify(header));
  const length = Buffer.alloc(8);
  length.writeUInt32LE(text.length);
  return Buffer.concat([length, text, ...tensors]);
}

/** `inner` widens the MLPs of a dense one. */
export function randomCheckpoint(kind: Kind, seed = 1, inner = INNER): string {
  const shapes: Shapes = {
    "model.embed_tokens.weight": [VOCAB, HIDDEN],
    "model.norm.weight": [HIDDEN],
    "lm_head.weight": [VOCAB, HIDDEN],
  };
  for (let index = 0; index < LAYERS; index++) {
    const norms = { "input_layernorm.weight": [HIDDEN], "post_attention_layernorm.weight": [HIDDEN] };
    for (const [name, shape] of Object.entries({ ...norms, ...KINDS[kind].layer(index, inner) })) {
      shapes[`model.layers.${index}.${name}`] = shape;
    }
  }
  const sizes = { hidden_size: HIDDEN, intermediate_size: inner, num_hidden_layers: LAYERS, head_dim: HEAD };
  const config = { ...sizes, num_key_value_heads: 4, max_position_embeddings: 100_000, ...KINDS[kind].config };
  const folder = checkpoint("llama-f32", { "config.json": config });
  writeFileSync(join(folder, "model.safetensors"), safetensors(shapes, seed));
  return folder;
}

/** In memory, of the embeddings and the head, whose rows our kernels pad to panels of 32. */
export const embeddingBytes = (kernels: string) => 2 * (kernels === "mlx" ? VOCAB : 320) * HIDDEN * 4;
