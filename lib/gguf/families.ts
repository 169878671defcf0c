import { type Config, commonConfig, type Facts, layerPattern, ropeOf, uniform, windows } from "./config.js";
import { lacking } from "./errors.js";
import { gemma, gemma2, gemma3, gemma4 } from "./gemma.js";
import { DELTA_NET, fusedStacks, mixture, type Names, SHARED_EXPERT } from "./tensor-names.js";

export interface Family {
  /** config.json's model_type. */
  type: string;
  config: Config;
  /** Of a layer's tensors, where they are not Llama's. */
  names?: Names;
  /** Whether llama.cpp's converter interleaves the two halves of each head of the queries and keys. */
  interleaved?: boolean;
  /** Picks the tensors that some files carry, and that the model never reads. */
  isIdle?(layer: number, name: string): boolean;
}

function routing({ keys }: Facts, countName = "num_local_experts"): Config {
  return { [countName]: keys.count("expert_count"), num_experts_per_tok: keys.count("expert_used_count") };
}

function llama(facts: Facts): Family {
  const config = commonConfig(facts);
  if (facts.keys.count("expert_count", 0) === 0) return { type: "llama", config, interleaved: true };
  const names = mixture("block_sparse_moe.gate", "block_sparse_moe.switch_mlp");
  return { type: "mixtral", config: { ...config, ...routing(facts) }, names, interleaved: true };
}

function granite(facts: Facts): Family {
  const { keys } = facts;
  if (!keys.flag("rope.scaling.finetuned", true)) throw lacking(keys.path, "a Granite without RoPE");
  const common = commonConfig(facts);
  const config = {
    ...common,
    attention_multiplier: keys.number("attention.scale", 0) || Number(common.head_dim) ** -0.5,
    embedding_multiplier: keys.number("embedding_scale", 0) || 1,
    residual_multiplier: keys.number("residual_scale", 0) || 1,
    logits_scaling: keys.number("logit_scale"),
  };
  if (keys.count("expert_count", 0) === 0) return { type: "granite", config, interleaved: true };
  const names = mixture("block_sparse_moe.router.layer", "block_sparse_moe.switch_mlp");
  return { type: "granitemoe", config: { ...config, ...routing(facts) }, names, interleaved: true };
}

function withQwenExperts(type: string, dense: Family, facts: Facts): Family {
  const config = {
    ...dense.config,
    ...routing(facts, "num_experts"),
    moe_intermediate_size: uniform(facts, "expert_feed_forward_length"),
    shared_expert_intermediate_size: facts.keys.numberIfAny("expert_shared_feed_forward_length"),
    norm_topk_prob: true,
  };
  const fused = facts.tensors.has("blk.0.ffn_gate_up_exps.weight") && fusedStacks("mlp.experts");
  const names = { ...dense.names, ...mixture("mlp.gate", "mlp.switch_mlp"), ...fused, ...SHARED_EXPERT };
  return { type, config, names };
}

const qwen3 = (facts: Facts): Family => ({ type: "qwen3", config: commonConfig(facts) });

function qwen35(facts: Facts): Family {
  const ssm = facts.keys.under("ssm");
  const recurs = layerPattern(facts, "attention.recurrent_layers", () =>
    facts.keys.count("full_attention_interval", 4),
  );
  const config = {
    ...commonConfig(facts),
    rope_parameters: { partial_rotary_factor: 1, ...ropeOf(facts) },
    layer_types: recurs.map((recurs) => (recurs ? "linear_attention" : "full_attention")),
    linear_conv_kernel_dim: ssm.count("conv_kernel"),
    linear_key_head_dim: ssm.count("state_size"),
    linear_num_key_heads: ssm.count("group_count"),
    linear_num_value_heads: ssm.count("time_step_rank"),
    linear_value_head_dim: ssm.count("inner_size") / ssm.count("time_step_rank"),
  };
  return { type: "qwen3_5_text", config, names: DELTA_NET };
}

function gptOss(facts: Facts): Family {
  const config = {
    ...commonConfig(facts),
    ...routing(facts),
    ...windows(facts, 2),
    intermediate_size: uniform(facts, "expert_feed_forward_length"),
    rope_parameters: ropeOf(facts, false),
    swiglu_limit: 7,
  };
  const names = { ...mixture("mlp.router", "mlp.experts"), "attn_sinks.weight": "self_attn.sinks" };
  return { type: "gpt_oss", config, names };
}

/** By general.architecture. */
export const FAMILIES = new Map<string, (facts: Facts) => Family>([
  ["llama", llama],
  ["qwen2", (facts) => ({ type: "qwen2", config: { ...commonConfig(facts), attention_bias: undefined } })],
  ["qwen3", qwen3],
  ["qwen3moe", (facts) => withQwenExperts("qwen3_moe", qwen3(facts), facts)],
  ["qwen35", qwen35],
  ["qwen35moe", (facts) => withQwenExperts("qwen3_5_moe_text", qwen35(facts), facts)],
  ["gemma", gemma],
  ["gemma2", gemma2],
  ["gemma3", gemma3],
  ["gemma4", gemma4],
  ["granite", granite],
  ["granitemoe", granite],
  ["gpt-oss", gptOss],
]);
