import { type Config, commonConfig, type Facts, headSize, ropeOf, uniform, windows } from "./config.js";
import { lacking } from "./errors.js";
import type { Family } from "./families.js";
import { fusedStacks, GEMMA_4, mixture, SANDWICH_NORMS } from "./tensor-names.js";

const GELU = { hidden_act: "gelu_pytorch_tanh", hidden_activation: "gelu_pytorch_tanh" };

/** GGUF does not record it. Only the 27B models depart from the head's size, and they are known by their depth. */
function queryScalar(facts: Facts, layersOf27B: number): number {
  const { keys, layers } = facts;
  return layers === layersOf27B ? keys.count("embedding_length") / keys.count("attention.head_count") : headSize(facts);
}

function localAndGlobal(facts: Facts): Config {
  const { keys } = facts;
  return {
    ...GELU,
    final_logit_softcapping: keys.number("final_logit_softcapping", 0) || null,
    rope_parameters: {
      full_attention: ropeOf(facts),
      sliding_attention: { rope_type: "default", rope_theta: keys.number("rope.freq_base_swa", 1e4) },
    },
  };
}

export function gemma(facts: Facts): Family {
  return { type: "gemma", config: { ...commonConfig(facts), ...GELU } };
}

export function gemma2(facts: Facts): Family {
  const config = {
    ...commonConfig(facts),
    ...GELU,
    ...windows(facts, 2, 4096),
    query_pre_attn_scalar: queryScalar(facts, 46),
    attn_logit_softcapping: facts.keys.number("attn_logit_softcapping", 50),
    final_logit_softcapping: facts.keys.number("final_logit_softcapping", 30),
  };
  return { type: "gemma2", config, names: SANDWICH_NORMS };
}

export function gemma3(facts: Facts): Family {
  const config = {
    ...commonConfig(facts),
    ...localAndGlobal(facts),
    ...windows(facts, 6, 0),
    query_pre_attn_scalar: queryScalar(facts, 62),
  };
  return { type: "gemma3_text", config, names: SANDWICH_NORMS };
}

export function gemma4(facts: Facts): Family {
  const { keys, tensors, layers } = facts;
  const pattern = windows(facts, 6);
  const isGlobal = (layer: number) => pattern.layer_types[layer] === "full_attention";
  const firstShared = layers - keys.count("attention.shared_kv_layers", 0, layers);
  const localSize = keys.count("attention.key_length_swa");
  if (keys.count("rope.dimension_count_swa", localSize) !== localSize) {
    throw lacking(keys.path, "a partial RoPE in its sliding layers");
  }
  const width = (isShared: boolean) =>
    uniform(facts, "feed_forward_length", undefined, (layer) => layer >= firstShared === isShared);
  const experts = keys.count("expert_count", 0);
  const config = {
    ...commonConfig(facts, true),
    ...localAndGlobal(facts),
    ...pattern,
    head_dim: localSize,
    global_head_dim: headSize(facts),
    num_key_value_heads: uniform(facts, "attention.head_count_kv", undefined, (layer) => !isGlobal(layer)),
    num_global_key_value_heads: uniform(facts, "attention.head_count_kv", undefined, isGlobal),
    attention_k_eq_v: !tensors.has(`blk.${pattern.layer_types.indexOf("full_attention")}.attn_v.weight`),
    num_kv_shared_layers: layers - firstShared,
    use_double_wide_mlp: firstShared < layers && width(true) !== width(false),
    hidden_size_per_layer_input: keys.count("embedding_length_per_layer_input", 0),
    vocab_size_per_layer_input: tensors.get("per_layer_token_embd.weight")?.shape[0],
    enable_moe_block: experts > 0,
    ...(experts > 0 && {
      num_experts: experts,
      top_k_experts: keys.count("expert_used_count"),
      moe_intermediate_size: uniform(facts, "expert_feed_forward_length"),
    }),
  };
  const fused = tensors.has("blk.0.ffn_gate_up_exps.weight") && fusedStacks("experts");
  return {
    type: "gemma4_text",
    config,
    names: { ...mixture("router.proj", "experts.switch_glu"), ...fused, ...GEMMA_4 },
    isIdle: (layer, name) => layer >= firstShared && /^attn_(k|v|k_norm)\./.test(name),
  };
}
