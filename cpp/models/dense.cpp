#include "models/dense.h"

#include <cmath>

#include "base/error.h"

namespace mi::models {
namespace {

using layers::kMaxLayers;

bool has_rope(const DenseFamily& family, const Json& config, int layer) {
  if (!family.skips_rope) return true;
  if (!config.has("no_rope_layers")) return (layer + 1) % config["no_rope_layer_interval"].size_or(4, kMaxLayers);
  // Despite its name, a 1 stands for a layer with RoPE.
  return config["no_rope_layers"].list(config["num_hidden_layers"].size(kMaxLayers))[layer].integer(0, 1);
}

bool has_window(const DenseFamily& family, const Json& config, int layer) {
  if (!config.has("sliding_window")) return false;
  if (family.windows == Windows::all) return true;
  if (family.windows == Windows::pattern) return (layer + 1) % config["sliding_window_pattern"].size_or(2, kMaxLayers);
  if (!config["use_sliding_window"].boolean_or(false)) return false;
  if (family.windows == Windows::without_rope) return !has_rope(family, config, layer);
  return family.windows == Windows::switched || layer >= config["max_window_layers"].count_or(28, kMaxLayers);
}

double factor_of(const DenseFamily& family, const Json& config, const char* key) {
  return family.multipliers ? config[key].positive_or(1) : 1;
}

Decoder::Style style_of(const DenseFamily& family, const Json& config) {
  // Every block reads the stream through a norm. So the stream can be kept divided by this, which then costs nothing.
  const double residual = factor_of(family, config, "residual_multiplier");
  const double gain =
      family.gemma ? std::sqrt(config["hidden_size"].positive()) : factor_of(family, config, "embedding_multiplier");
  return {.eps = float(config[family.starcoder ? "norm_epsilon" : "rms_norm_eps"].positive_or(1e-6) /
                       (residual * residual)),
          .layer_norms = family.starcoder,
          .embedding_gain = float(gain / residual),
          .logit_gain = float(1 / factor_of(family, config, "logits_scaling")),
          .logit_cap = family.gemma ? float(config["final_logit_softcapping"].positive_or(0)) : 0};
}

layers::AttentionConfig attention_of(const DenseFamily& family, const Json& config) {
  layers::AttentionConfig attention = layers::AttentionConfig::parse(config);
  if (family.starcoder) attention.bias = config["use_bias"].boolean_or(true);
  attention.output_bias = attention.bias && family.output_bias;
  attention.norms = family.query_norms;
  attention.sinks = family.sinks;
  if (family.multipliers) attention.scale = float(factor_of(family, config, "attention_multiplier"));
  if (family.gemma)
    attention.scale = float(1 / std::sqrt(config["query_pre_attn_scalar"].positive_or(attention.head_dim)));
  if (family.caps_scores) attention.cap = float(config["attn_logit_softcapping"].positive_or(0));
  return attention;
}

layers::MlpConfig mlp_of(const DenseFamily& family, const Json& config) {
  layers::MlpConfig mlp{
      config["intermediate_size"].size(layers::kMaxWidth),
      layers::activation_of(config,
                            config.has("hidden_activation") && family.gemma ? "hidden_activation" : "hidden_act"),
      config[family.starcoder ? "use_bias" : "mlp_bias"].boolean_or(false)};
  if (family.gemma && mlp.activation.curve == ops::Curve::gelu) mlp.activation.curve = ops::Curve::gelu_tanh;
  if (family.starcoder) mlp.names = {nullptr, "c_fc", "c_proj"};
  return mlp;
}

// For layers without a window, and for those with one.
std::array<layers::RopeSetup, 2> ropes_of(const DenseFamily& family, const Json& config, int head_dim,
                                          int context_length) {
  layers::RopeStyle style = family.rope;
  style.context_length = context_length;
  if (!family.local_rope) {
    const layers::RopeSetup only = layers::rope_from_config(config, head_dim, style);
    return {only, only};
  }
  const Json each = config["rope_parameters"];
  const Json local = Json::parse(
      join(R"({"rope_theta":)", std::fixed, config["rope_local_base_freq"].positive_or(10000), '}'), "config.json");
  return {layers::rope_from(config["rope_scaling"].with(each["full_attention"]), config, head_dim, style),
          layers::rope_from(each["sliding_attention"].with(local), config, head_dim, style)};
}

}  // namespace

Decoder load_dense(const DenseFamily& family, const Order& order) {
  const Json config = order.config.with(family.defaults);
  const layers::AttentionConfig attention = attention_of(family, config);
  const layers::MlpConfig mlp = mlp_of(family, config);
  const auto windows =
      layers_of_type(config, "sliding_attention", [&](int i) { return has_window(family, config, i); });
  const auto ropes = ropes_of(family, config, attention.head_dim, order.context_length);
  if (family.gemma && !is_from_gguf(config)) order.loader.offset_gains();

  Decoder decoder(config, order.loader, style_of(family, config));
  decoder.add_layers([&](const layers::Site& site) -> layers::Layer {
    const auto input = [&](const char* name) { return name ? site.input(name) : layers::Input(); };
    layers::AttentionConfig own = attention;
    own.rope = decoder.use(ropes[windows[site.index]]);
    if (!has_rope(family, config, site.index)) own.rope = nullptr;
    if (windows[site.index]) own.window = config["sliding_window"].size(1 << 28);
    const auto [before_attention, after_attention, before_mlp, after_mlp] = family.norms;
    return {layers::self_attention(site, input(before_attention), own),
            input(after_attention).norm,
            {layers::residual(family.feed ? family.feed(site, input(before_mlp), config, mlp)
                                          : layers::mlp(site, "mlp", input(before_mlp), mlp),
                              input(after_mlp).norm)}};
  });
  return decoder;
}

}  // namespace mi::models
