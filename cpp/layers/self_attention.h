#pragma once

#include "ops/texts.h"
#include "weights/loader.h"

namespace mi::layers {

struct AttentionConfig {
  int hidden, heads, kv_heads, head_dim;
  float eps, scale;
  bool bias;
  // An RMS norm of each query and key head, before RoPE.
  bool head_norms;
};

// x + attention(norm(x)), with grouped queries.
class SelfAttention {
 public:
  // `path` and `norm_path` are the modules' names in the checkpoint.
  SelfAttention(weights::Loader& loader, const std::string& path, const std::string& norm_path,
                const AttentionConfig& config);

  // The heads' outputs for every token of the batch, which also stores their keys and values.
  mx::array attend(const ops::Backend& backend, const mx::array& x, const ops::BatchAttention& batch, int layer) const;
  // The same for whole texts, of which nothing is kept.
  mx::array attend(const ops::Backend& backend, const mx::array& x, const ops::PackedTexts& texts,
                   const ops::Rope& rope) const;
  // Adds them to `x`. Both may have been cut down to the same rows.
  mx::array add_to(const ops::Backend& backend, const mx::array& x, const mx::array& heads) const;

 private:
  ops::Norm norm_;
  std::vector<ops::Linear> qkv_;
  ops::Linear output_;
  std::optional<ops::HeadNorms> head_norms_;
  int head_dim_;
  float scale_;
};

}  // namespace mi::layers
