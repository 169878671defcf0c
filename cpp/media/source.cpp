#include "media/source.h"

#include "base/error.h"

namespace mi::media {
namespace {

constexpr size_t kSampleBytes = 1024;

struct Family {
  const char* model_type;
  std::unique_ptr<Encoder> (*builder)(const Order&);
  // Part of the name of its first weights.
  const char* first;
  Kind kind = Kind::picture;
};

constexpr Family kFamilies[] = {
    {"idefics3", build_idefics3, "patch_embedding."},
    {"smolvlm", build_idefics3, "patch_embedding."},
    {"gemma3", build_gemma3, "patch_embedding."},
    {"qwen3_vl", build_qwen3_vl, "patch_embed."},
    {"qwen3_vl_moe", build_qwen3_vl, "patch_embed."},
    {"qwen3_5", build_qwen3_vl, "patch_embed."},
    {"qwen3_5_moe", build_qwen3_vl, "patch_embed."},
    {"gemma4", build_gemma4_vision, "patch_embedder."},
    {"gemma4", build_gemma4_audio, "subsample_conv_projection.", Kind::sound},
};

const char* config_key(Kind kind) { return kind == Kind::picture ? "vision_config" : "audio_config"; }

}  // namespace

std::string Order::before(const std::string& ending) const {
  for (const auto& [name, tensor] : loader.tensors()) {
    if (const size_t at = name.find(ending); at != name.npos) return name.substr(0, at);
  }
  throw Error(Code::invalid_model, "The checkpoint lacks its encoder's ", ending, ".", weights::kMismatch);
}

std::vector<Source> Source::find(const Folder& folder, const Json& config, const weights::Loader& model, int hidden,
                                 bool quantize) {
  std::vector<Source> found;
  for (const auto& [model_type, builder, first, kind] : kFamilies) {
    if (config["model_type"].string() != model_type || !config[config_key(kind)].is_object()) continue;
    Source source(kind, builder, model.backend());
    const auto is_first = [own = first](const auto& entry) { return entry.first.find(own) != std::string::npos; };
    source.tensors_ = model.tensors();
    if (std::ranges::none_of(source.tensors_, is_first)) source.tensors_.merge(weights::open_sidecar(folder));
    std::erase_if(source.tensors_, [](const auto& entry) { return !weights::is_in_encoder(entry.first); });
    if (std::ranges::none_of(source.tensors_, is_first)) continue;
    source.config_ = config;
    source.hidden_ = hidden;
    source.quantize_ = quantize;
    found.push_back(std::move(source));
  }
  return found;
}

Source::Built Source::build() const {
  auto loader = std::make_unique<weights::Loader>(backend_, config_, tensors_, weights::Precision());
  if (quantize_) loader->quantize_floats({8});
  std::unique_ptr<Encoder> encoder = builder_({config_, config_[config_key(kind_)], *loader, hidden_});
  return {std::move(loader), std::move(encoder)};
}

Digest Source::fingerprint() const {
  Digest digest;
  for (const auto& [name, tensor] : tensors_) digest = tensor.sampled(digest.then(name), kSampleBytes);
  return digest;
}

}  // namespace mi::media
