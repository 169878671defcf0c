#pragma once

#include "layers/mlp.h"
#include "layers/self_attention.h"

namespace mi::models {

// How a family differs from Llama, the model of which it is a look-alike.
struct DenseFamily {
  bool head_norms = false;
  // Where config.json gives none. 0 means the hidden size over the number of heads.
  int head_dim = 0;
  // Granite's factors on the embeddings, the scores of attention, what each block adds, and the logits.
  bool multipliers = false;
  // Each MLP is a mixture of experts.
  bool mixture = false;
};

struct DenseConfig {
  static DenseConfig parse(const DenseFamily& family, const Json& config);

  int layers, vocab;
  bool tied;
  layers::AttentionConfig attention;
  layers::MlpConfig mlp;
  std::vector<int> windows;
  float embedding_gain, logit_gain;
};

}  // namespace mi::models
