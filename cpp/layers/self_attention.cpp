#include "layers/self_attention.h"

namespace mi::layers {

SelfAttention::SelfAttention(weights::Loader& loader, const std::string& path, const std::string& norm_path,
                             const AttentionConfig& config)
    : norm_(loader.rms_norm(norm_path, config.hidden, config.eps)), head_dim_(config.head_dim), scale_(config.scale) {
  const auto project = [&](const char* name, int heads, bool sensitive = false) {
    return loader.linear(path + name, heads * config.head_dim, config.hidden, config.bias, {sensitive, {norm_path}});
  };
  qkv_ = {project(".q_proj", config.heads), project(".k_proj", config.kv_heads),
          project(".v_proj", config.kv_heads, true)};
  output_ = loader.linear(path + ".o_proj", config.hidden, config.heads * config.head_dim, config.bias);
  if (config.head_norms) {
    head_norms_ = {loader.rms_norm(path + ".q_norm", config.head_dim, config.eps),
                   loader.rms_norm(path + ".k_norm", config.head_dim, config.eps)};
  }
}

mx::array SelfAttention::attend(const ops::Backend& backend, const mx::array& x, const ops::BatchAttention& batch,
                                int layer) const {
  const auto qkv = ops::norm_project(backend, x, norm_, qkv_);
  return batch(layer, qkv[0], qkv[1], qkv[2], head_norms_, scale_);
}

mx::array SelfAttention::attend(const ops::Backend& backend, const mx::array& x, const ops::PackedTexts& texts,
                                const ops::Rope& rope) const {
  const auto qkv = ops::norm_project(backend, x, norm_, qkv_);
  return texts.attend(qkv[0], qkv[1], qkv[2], {head_dim_, scale_, {.causal = true}, &rope, head_norms_});
}

mx::array SelfAttention::add_to(const ops::Backend& backend, const mx::array& x, const mx::array& heads) const {
  return ops::project_add(backend, heads, output_, x);
}

}  // namespace mi::layers
