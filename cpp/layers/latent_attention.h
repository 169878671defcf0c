#pragma once

#include "layers/layer.h"

namespace mi::layers {

struct LatentConfig {
  // With DeepSeek's keys. It leaves `rope` null.
  static LatentConfig parse(const Json& config);

  int heads;
  // Of the latent vectors. Without a `query_rank`, queries are projected in one step.
  int query_rank, rank;
  // A head's keys are `plain_dim` values from the latent vector, and `rope_dim` that all heads share.
  int plain_dim, rope_dim, value_dim;
  bool bias;
  float scale;
  std::shared_ptr<const ops::Rope> rope = nullptr;
  // If there is a `seen`, each token sees only so many positions: those that this layer's indexer picks, or else those
  // that the last one did.
  int seen = 0, index_heads = 0, index_dim = 0;
};

// DeepSeek's attention, from the module "self_attn". Only the latent vectors are cached: the matrix that would make
// keys of them is applied to the queries, and the one that would make values to the result.
Mixer latent_attention(const Site& site, const Input& input, const LatentConfig& config);

}  // namespace mi::layers
