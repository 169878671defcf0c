#include "layers/mixture.h"
#include "models/dense.h"

namespace mi::models {
namespace {

using layers::Feed, layers::Input, layers::MlpConfig, layers::Site;

ops::Router router_of(const Json& config, const char* experts = "num_local_experts") {
  return {layers::routing_of(config, experts, "num_experts_per_tok")};
}

Feed granite_mixture(const Site& site, const Input& input, const Json& config, MlpConfig mlp) {
  return layers::mixture(site, "block_sparse_moe", input,
                         {"block_sparse_moe.router.layer", router_of(config), {mlp.inner, mlp.activation}});
}

Feed mixtral_mixture(const Site& site, const Input& input, const Json& config, MlpConfig mlp) {
  return layers::mixture(
      site, "block_sparse_moe", input,
      {"block_sparse_moe.gate", router_of(config), {mlp.inner, mlp.activation, false, {"w1", "w3", "w2"}}});
}

Feed qwen3_mixture(const Site& site, const Input& input, const Json& config, MlpConfig mlp) {
  bool dense = (site.index + 1) % config["decoder_sparse_step"].size_or(1, layers::kMaxLayers);
  const Json listed = config["mlp_only_layers"];
  for (size_t i = 0; !listed.is_null() && i < listed.list().size(); ++i)
    dense |= listed.list()[i].number() == site.index;
  if (dense) return layers::mlp(site, "mlp", input, mlp);
  ops::Router router = router_of(config, "num_experts");
  router.routing.renormalise = config["norm_topk_prob"].boolean_or(false);
  return layers::mixture(
      site, "mlp", input,
      {"mlp.gate", router, {config["moe_intermediate_size"].size(layers::kMaxWidth), mlp.activation}});
}

Feed gpt_oss_mixture(const Site& site, const Input& input, const Json& config, MlpConfig mlp) {
  const ops::Activation activation{ops::Curve::clamped_silu, float(config["swiglu_limit"].positive_or(7)),
                                   float(config["swiglu_alpha"].positive_or(1.702))};
  return layers::mixture(site, "mlp", input, {"mlp.router", router_of(config), {mlp.inner, activation, true}});
}

constexpr NormNames kGemmaNorms{"input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm",
                                "post_feedforward_layernorm"};
constexpr auto kEachHead = layers::QueryNorms::each_head;

}  // namespace

const std::vector<DenseFamily>& dense_families() {
  static const auto* families = new std::vector<DenseFamily>{
      {.model_type = "llama"},
      {.model_type = "mistral",
       .defaults = R"({"sliding_window": 4096, "num_key_value_heads": 8, "max_position_embeddings": 131072})",
       .windows = Windows::all},
      {.model_type = "qwen2",
       .defaults = R"({"attention_bias": true, "max_position_embeddings": 32768})",
       .output_bias = false},
      {.model_type = "qwen3", .defaults = R"({"head_dim": 128})", .query_norms = kEachHead},
      {.model_type = "smollm3",
       .defaults = R"({"tie_word_embeddings": true, "rope_theta": 2e6})",
       .windows = Windows::without_rope,
       .skips_rope = true},
      {.model_type = "gemma",
       .defaults = R"({"tie_word_embeddings": true, "head_dim": 256, "hidden_act": "gelu"})",
       .gemma = true},
      {.model_type = "gemma2",
       .defaults =
           R"({"tie_word_embeddings": true, "head_dim": 256, "hidden_activation": "gelu", "sliding_window": 4096,
                       "query_pre_attn_scalar": 256, "attn_logit_softcapping": 50, "final_logit_softcapping": 30})",
       .windows = Windows::pattern,
       .norms = kGemmaNorms,
       .gemma = true,
       .caps_scores = true},
      {.model_type = "gemma3_text",
       .defaults =
           R"({"tie_word_embeddings": true, "head_dim": 256, "hidden_activation": "gelu", "sliding_window": 4096,
                       "query_pre_attn_scalar": 256, "sliding_window_pattern": 6, "rope_theta": 1e6, "vocab_size": 262208,
                       "num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 131072})",
       .windows = Windows::pattern,
       .norms = kGemmaNorms,
       .query_norms = kEachHead,
       .gemma = true,
       .local_rope = true},
      {.model_type = "phi3",
       .defaults = R"({"rms_norm_eps": 1e-5, "max_position_embeddings": 4096})",
       .windows = Windows::all,
       .rope = {.partial = true}},
      {.model_type = "olmo2",
       .defaults = R"({"rms_norm_eps": 1e-5})",
       .norms = {nullptr, "post_attention_layernorm", nullptr, "post_feedforward_layernorm"},
       .query_norms = layers::QueryNorms::all_heads},
      {.model_type = "glm4",
       .defaults =
           R"({"head_dim": 128, "rms_norm_eps": 1.5625e-7, "attention_bias": true, "partial_rotary_factor": 0.5})",
       .norms = {"input_layernorm", "post_self_attn_layernorm", "post_attention_layernorm", "post_mlp_layernorm"},
       .rope = {.partial = true, .interleaved = true},
       .output_bias = false},
      {.model_type = "granite", .multipliers = true},
      {.model_type = "starcoder2",
       .defaults =
           R"({"tie_word_embeddings": true, "norm_epsilon": 1e-5, "use_bias": true, "hidden_act": "gelu_pytorch_tanh"})",
       .windows = Windows::all,
       .starcoder = true},
      {.model_type = "granitemoe", .multipliers = true, .feed = granite_mixture},
      {.model_type = "mixtral",
       .defaults = R"({"rms_norm_eps": 1e-5, "rope_theta": 1e6})",
       .windows = Windows::all,
       .feed = mixtral_mixture},
      {.model_type = "qwen3_moe",
       .defaults = R"({"intermediate_size": 6144})",
       .windows = Windows::switched,
       .query_norms = kEachHead,
       .feed = qwen3_mixture},
      {.model_type = "gpt_oss",
       .defaults =
           R"({"head_dim": 64, "rms_norm_eps": 1e-5, "attention_bias": true, "sliding_window": 128, "rope_theta": 150000,
                       "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                           "original_max_position_embeddings": 4096}})",
       .windows = Windows::pattern,
       .sinks = true,
       .feed = gpt_oss_mixture},
  };
  return *families;
}

const DenseFamily& dense_family(std::string_view model_type) {
  return *std::ranges::find(dense_families(), model_type, &DenseFamily::model_type);
}

}  // namespace mi::models
