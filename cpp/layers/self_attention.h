#pragma once

#include "layers/layer.h"

namespace mi::layers {

// RMS norms of the queries and keys, before RoPE.
enum class QueryNorms { none, each_head, all_heads };

struct AttentionNames {
  const char *output = "o_proj", *query_norm = "q_norm", *key_norm = "k_norm";
};

struct AttentionConfig {
  // Reads the counts and the size of the heads, and "attention_bias".
  static AttentionConfig parse(const Json& config);

  int heads, kv_heads, head_dim;
  float scale;
  bool bias, output_bias;
  std::shared_ptr<const ops::Rope> rope = nullptr;
  // A token sees this many, or all if it is 0.
  int window = 0;
  QueryNorms norms = QueryNorms::none;
  // Each head's values get an RMS norm without gains. That needs `each_head`.
  bool value_norms = false;
  bool keys_are_values = false;
  // The projection of the queries also makes a gate for each head's output.
  bool gated = false;
  bool sinks = false;
  float cap = 0;
  // An earlier layer whose keys and values it reads, having none of its own.
  std::optional<int> shared_layer = std::nullopt;
  AttentionNames names = {};
};

// Attention with grouped queries, from the module "self_attn". That may hold its first projections as one "qkv_proj".
Mixer self_attention(const Site& site, const Input& input, const AttentionConfig& config);

}  // namespace mi::layers
