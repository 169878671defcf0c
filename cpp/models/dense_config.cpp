#include "models/dense_config.h"

#include <cmath>

#include "base/error.h"
#include "models/limits.h"

namespace mi::models {
namespace {

void refuse_other_architectures(const Json& config) {
  if (const std::string act = config["hidden_act"].string_or("silu"); act != "silu" && act != "swish") {
    throw Error(Code::unsupported, "config.json has the hidden_act \"", act, "\", and only \"silu\" is supported.");
  }
}

std::vector<int> parse_windows(const Json& config, int layers) {
  std::vector<int> windows(layers);
  const auto window = [&] { return config["sliding_window"].size(1 << 28); };
  const Json types = config["layer_types"];
  if (types.is_null()) {
    if (!config["use_sliding_window"].boolean_or(false) || !config.has("sliding_window")) return windows;
    // The count of layers without a window, which come first. transformers' default is 28.
    const Json full = config["max_window_layers"];
    for (auto i = full.is_null() ? 28 : full.integer(0, kMaxLayers); i < layers; ++i) windows[i] = window();
    return windows;
  }
  if (int(types.list().size()) != layers) {
    throw Error(Code::invalid_model, "config.json has ", layers, " layers, but ", types.list().size(),
                " layer_types. Download the model again.");
  }
  for (int i = 0; i < layers; ++i) {
    const std::string& type = types.list()[i].string();
    if (type == "sliding_attention") {
      windows[i] = window();
    } else if (type != "full_attention") {
      throw Error(Code::unsupported, "config.json has a layer of the type \"", type,
                  "\". Only full_attention and sliding_attention are supported.");
    }
  }
  return windows;
}

layers::MlpConfig parse_mlp(const DenseFamily& family, const Json& config, int hidden, float eps) {
  layers::MlpConfig mlp{hidden, config["intermediate_size"].size(kMaxWidth), eps, config["mlp_bias"].boolean_or(false)};
  if (!family.mixture) return mlp;
  mlp.experts = config["num_local_experts"].size(kMaxExperts);
  mlp.chosen = config["num_experts_per_tok"].size(mlp.experts);
  if (hidden % cpu::kPanel || mlp.intermediate % cpu::kPanel) {
    throw Error(Code::unsupported, "config.json has experts of ", hidden, " by ", mlp.intermediate,
                ". Only multiples of ", cpu::kPanel, " are supported.");
  }
  return mlp;
}

}  // namespace

DenseConfig DenseConfig::parse(const DenseFamily& family, const Json& config) {
  refuse_other_architectures(config);
  const int hidden = config["hidden_size"].size(kMaxWidth), heads = config["num_attention_heads"].size(kMaxHeads);
  const int kv_heads = config["num_key_value_heads"].size_or(heads, kMaxHeads);
  const int head_dim = config["head_dim"].size_or(family.head_dim ? family.head_dim : hidden / heads, kMaxWidth);
  if (heads % kv_heads || head_dim % 2 || head_dim == 0 || head_dim > cpu::kMaxHeadDim) {
    throw Error(Code::invalid_model, "config.json has ", heads, " attention heads of size ", head_dim, " and ",
                kv_heads,
                " key-value heads. The first number must be a multiple of the last, and the size even and at most ",
                cpu::kMaxHeadDim, ".");
  }
  const auto factor = [&](const char* key) { return family.multipliers ? config[key].positive_or(1) : 1; };
  // Every block reads the stream through a norm. So the stream can be kept divided by this, which then costs nothing.
  const double residual = factor("residual_multiplier");
  const auto eps = float(config["rms_norm_eps"].positive_or(1e-6) / (residual * residual));
  const float scale = family.multipliers ? float(factor("attention_multiplier")) : 1 / std::sqrt(float(head_dim));
  const int layers = config["num_hidden_layers"].size(kMaxLayers);
  return {
      layers,
      config["vocab_size"].size(kMaxVocab),
      config["tie_word_embeddings"].boolean_or(false),
      {hidden, heads, kv_heads, head_dim, eps, scale, config["attention_bias"].boolean_or(false), family.head_norms},
      parse_mlp(family, config, hidden, eps),
      parse_windows(config, layers),
      float(factor("embedding_multiplier") / residual),
      float(1 / factor("logits_scaling"))};
}

}  // namespace mi::models
