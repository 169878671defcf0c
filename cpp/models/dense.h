#pragma once

#include "layers/mlp.h"
#include "models/decoder.h"
#include "models/encoder.h"

namespace mi::models {

// Which layers have the "sliding_window", where "layer_types" does not say.
enum class Windows {
  // With "use_sliding_window": those from "max_window_layers" on, all, or those without RoPE.
  later_ones,
  switched,
  without_rope,
  // If there is one: all, or all but each "sliding_window_pattern"th.
  all,
  pattern,
};

// The names of a layer's norms, of which any may be null.
struct NormNames {
  const char *before_attention = "input_layernorm", *after_attention = nullptr;
  const char *before_mlp = "post_attention_layernorm", *after_mlp = nullptr;
};

using FeedBuilder = layers::Feed (*)(const layers::Site&, const layers::Input&, const Json& config, layers::MlpConfig);

// How a family differs from Llama, the model of which it is a look-alike.
struct DenseFamily {
  const char* model_type;
  // For keys that config.json leaves out, where transformers' defaults are not Llama's.
  const char* defaults = "{}";
  Windows windows = Windows::later_ones;
  NormNames norms = {};
  layers::QueryNorms query_norms = layers::QueryNorms::none;
  layers::RopeStyle rope = {};
  // "no_rope_layers" holds.
  bool skips_rope = false;
  // The output of attention has a bias if its other projections do.
  bool output_bias = true;
  bool sinks = false;
  // Gains are stored less one, the embeddings are scaled, and "gelu" means its approximation.
  bool gemma = false;
  // Gemma 2's cap on the scores, and Gemma 3's second RoPE for layers with a window.
  bool caps_scores = false, local_rope = false;
  // Layer norms, biases by "use_bias", and an MLP without a gate.
  bool starcoder = false;
  // Granite's factors on the embeddings, the scores of attention, what each block adds, and the logits.
  bool multipliers = false;
  // In place of the MLP.
  FeedBuilder feed = nullptr;
};

// In dense_families.cpp.
const std::vector<DenseFamily>& dense_families();
const DenseFamily& dense_family(std::string_view model_type);

// Everything but the head.
Decoder load_dense(const DenseFamily& family, const Order& order);

inline std::unique_ptr<LanguageModel> build_dense(const DenseFamily& family, const Order& order) {
  return load_dense(family, order).finish();
}

// In dense_encoder.cpp. The same weights, reading whole texts.
std::unique_ptr<Encoder> build_dense_encoder(const DenseFamily& family, const Json& config, const EncoderTask& task,
                                             weights::Loader& loader);

}  // namespace mi::models
