// From llama.cpp's names to those of transformers, or of mlx-lm for stacked experts. Whatever follows the name, such as
// ".weight" or ".bias", is kept, unless the name is listed with it.

export type Names = Record<string, string>;

const OUTSIDE_LAYERS: Names = {
  token_embd: "model.embed_tokens",
  output_norm: "model.norm",
  output: "lm_head",
  per_layer_token_embd: "model.embed_tokens_per_layer",
  per_layer_model_proj: "model.per_layer_model_projection",
  per_layer_proj_norm: "model.per_layer_projection_norm",
};

const IN_ANY_LAYER: Names = {
  attn_norm: "input_layernorm",
  attn_q: "self_attn.q_proj",
  attn_k: "self_attn.k_proj",
  attn_v: "self_attn.v_proj",
  attn_output: "self_attn.o_proj",
  attn_q_norm: "self_attn.q_norm",
  attn_k_norm: "self_attn.k_norm",
  post_attention_norm: "post_attention_layernorm",
  ffn_norm: "post_attention_layernorm",
  ffn_gate: "mlp.gate_proj",
  ffn_up: "mlp.up_proj",
  ffn_down: "mlp.down_proj",
};

export const SANDWICH_NORMS: Names = {
  ffn_norm: "pre_feedforward_layernorm",
  post_ffw_norm: "post_feedforward_layernorm",
};

export const DELTA_NET: Names = {
  attn_qkv: "linear_attn.in_proj_qkv",
  attn_gate: "linear_attn.in_proj_z",
  ssm_alpha: "linear_attn.in_proj_a",
  ssm_beta: "linear_attn.in_proj_b",
  ssm_a: "linear_attn.A",
  "ssm_dt.bias": "linear_attn.dt_bias",
  ssm_conv1d: "linear_attn.conv1d",
  ssm_norm: "linear_attn.norm",
  ssm_out: "linear_attn.out_proj",
};

export const SHARED_EXPERT: Names = {
  ffn_gate_inp_shexp: "mlp.shared_expert_gate",
  ffn_gate_shexp: "mlp.shared_expert.gate_proj",
  ffn_up_shexp: "mlp.shared_expert.up_proj",
  ffn_down_shexp: "mlp.shared_expert.down_proj",
};

export const GEMMA_4: Names = {
  ...SANDWICH_NORMS,
  "layer_output_scale.weight": "layer_scalar",
  inp_gate: "per_layer_input_gate",
  proj: "per_layer_projection",
  post_norm: "post_per_layer_input_norm",
  pre_ffw_norm_2: "pre_feedforward_layernorm_2",
  post_ffw_norm_1: "post_feedforward_layernorm_1",
  post_ffw_norm_2: "post_feedforward_layernorm_2",
  "ffn_gate_inp.scale": "router.scale",
  "ffn_down_exps.scale": "router.per_expert_scale",
};

export function mixture(router: string, stacks: string): Names {
  return {
    ffn_gate_inp: router,
    ffn_gate_exps: `${stacks}.gate_proj`,
    ffn_up_exps: `${stacks}.up_proj`,
    ffn_down_exps: `${stacks}.down_proj`,
  };
}

/** For experts whose gate and up matrices are one tensor. */
export function fusedStacks(stacks: string): Names {
  return { "ffn_gate_up_exps.weight": `${stacks}.gate_up_proj`, "ffn_down_exps.weight": `${stacks}.down_proj` };
}

function lookUp(name: string, names: Names): string | undefined {
  if (Object.hasOwn(names, name)) return names[name];
  const [, stem = "", ending] = /^(\w+)(\.weight|\.bias)$/.exec(name) ?? [];
  return Object.hasOwn(names, stem) ? `${names[stem]}${ending}` : undefined;
}

/** The layer of "blk.3.attn_q.weight" and the rest of its name. */
export function splitName(name: string): { layer?: number; rest: string } {
  const [, layer, rest = name] = /^blk\.(\d{1,6})\.(.+)$/.exec(name) ?? [];
  return layer === undefined ? { rest } : { layer: Number(layer), rest };
}

export function translate(name: string, familyNames: Names = {}): string | undefined {
  const { layer, rest } = splitName(name);
  if (layer === undefined) return lookUp(name, OUTSIDE_LAYERS);
  const inner = lookUp(rest, familyNames) ?? lookUp(rest, IN_ANY_LAYER);
  return inner && `model.layers.${layer}.${inner}`;
}
