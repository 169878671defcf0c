// SigLIP, which takes squares of one size, and the two ways in which families pass its outputs on.

#include <cmath>

#include "base/error.h"
#include "media/vision.h"

namespace mi::media {
namespace {

constexpr const char* kSiglipDefaults = R"({
  "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 12, "num_attention_heads": 12, "image_size": 224,
  "patch_size": 16, "hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6})";
constexpr int kMaxSide = 4096;

struct Siglip : Vision {
  Siglip(const Order& order, const Json& config)
      : Vision(order, config, "num_hidden_layers", "num_attention_heads"),
        prefix(order.before("embeddings.patch_embedding.")),
        eps(float(config["layer_norm_eps"].positive())),
        last_norm(norm(prefix + "post_layernorm")) {
    fixed_side = int(config["image_size"].integer(patch, kMaxSide));
    load_stem(prefix + "embeddings.patch_embedding");
    positions = loader.matrix(prefix + "embeddings.position_embedding", side() * side(), hidden, {.exact = true});
    taps = [](Place at, Place size, std::vector<Tap>& all) {
      all.push_back({uint32_t(at.row * size.column + at.column)});
    };
  }

  // In patches.
  int side() const { return fixed_side / patch; }

  std::unique_ptr<Encoder> finish(int cell_side, std::function<mx::array(const mx::array&)> outlet) {
    if (!cell_side || side() % cell_side) {
      throw Error(Code::invalid_model, "config.json has pictures of ", side(), " patches a side, which cannot be ",
                  "shared out among its tokens.", weights::kMismatch);
    }
    cell = cell_side;
    outlets = {{depth - 1, std::move(outlet)}};
    return Vision::finish(prefix + "encoder.layers.", [&](const std::string& path) {
      const int width = heads * dim;
      const auto input = [&](const char* name) { return linear(path + name, width, hidden); };
      const auto [up, down] = load_mlp(path + "mlp.fc1", path + "mlp.fc2");
      return Block{norm(path + "layer_norm1"),
                   norm(path + "layer_norm2"),
                   {input("self_attn.q_proj"), input("self_attn.k_proj"), input("self_attn.v_proj")},
                   {up},
                   linear(path + "self_attn.out_proj", hidden, width),
                   down};
    });
  }

  ops::Norm norm(const std::string& path) const { return loader.layer_norm(path, hidden, eps); }

  const std::string prefix;
  const float eps;
  const ops::Norm last_norm;
};

}  // namespace

// A cell's patches are laid side by side.
std::unique_ptr<Encoder> build_idefics3(const Order& order) {
  Siglip tower(
      order,
      order.config.with(R"({"hidden_size": 1152, "num_attention_heads": 16, "patch_size": 32})").with(kSiglipDefaults));
  const int cell = order.outer["scale_factor"].size_or(2, 64), width = cell * cell * tower.hidden;
  const std::string name = "modality_projection.proj";
  const ops::Linear linear = order.loader.linear(order.before(name) + name, order.hidden, width, false);
  return tower.finish(cell, [=, backend = tower.backend, norm = tower.last_norm](const mx::array& x) {
    return ops::project(backend, mx::reshape(ops::normalise(backend, x, norm), {-1, width}), {linear})[0];
  });
}

// A cell's patches are pooled.
std::unique_ptr<Encoder> build_gemma3(const Order& order) {
  Siglip tower(order, order.config.with(kSiglipDefaults));
  weights::Loader& loader = order.loader;
  const int across = int(std::sqrt(order.outer["mm_tokens_per_image"].size_or(256, 1 << 16)));
  const int cell = tower.side() / across;
  const std::string prefix = order.before("mm_soft_emb_norm"), name = prefix + "mm_input_projection_weight";
  loader.offset_gains();
  const ops::Norm pooled_norm = loader.rms_norm(prefix + "mm_soft_emb_norm", tower.hidden, tower.eps);
  const weights::StoredMatrix stored = loader.stored(name, {tower.hidden}, order.hidden);
  const ops::Linear linear{loader.place(name, stored.transposed(*tower.backend.host.kernels, tower.hidden), {})};
  tower.lookahead = Lookahead::all_layers;
  return tower.finish(cell, [=, backend = tower.backend, norm = tower.last_norm](const mx::array& x) {
    const mx::array pooled = mx::astype(pool_cells(ops::normalise(backend, x, norm), cell), backend.dtype);
    return ops::norm_project(backend, pooled, pooled_norm, {linear})[0];
  });
}

}  // namespace mi::media
