// Gemma 4's encoder of pictures: blocks like its language model's, with a table of positions and RoPE for each side.

#include <cmath>

#include "base/error.h"
#include "media/vision.h"

namespace mi::media {
namespace {

constexpr const char* kGemmaVisionDefaults = R"({
  "hidden_size": 768, "intermediate_size": 3072, "num_hidden_layers": 16, "num_attention_heads": 12, "head_dim": 64,
  "hidden_activation": "gelu_pytorch_tanh", "rms_norm_eps": 1e-6, "patch_size": 16, "pooling_kernel_size": 3,
  "position_embedding_size": 10240})";

// Gemma 4 turns each half of a head by itself. With the middle quarters of queries and keys exchanged, the pairs lie as
// they do in every other model, and the scores are the same.
weights::RowMap exchange_quarters(int dim) {
  return [quarter = dim / 4](int row) {
    const int which = row / quarter % 4;
    return which == 1 ? row + quarter : which == 2 ? row - quarter : row;
  };
}

Vision::Block load_block(const Vision& vision, const std::string& path, float eps, bool clipped) {
  weights::Loader& loader = vision.loader;
  const int hidden = vision.hidden, width = vision.heads * vision.dim;
  const auto norm = [&](const char* name) { return loader.rms_norm(path + name, hidden, eps); };
  const auto linear = [&](const char* name, int outputs, int inputs, weights::RowMap order = std::identity()) {
    return load_clipped(loader, path + name, outputs, inputs, clipped, std::move(order));
  };
  const weights::RowMap exchanged = exchange_quarters(vision.dim);
  const auto head_norm = [&](const char* name) {
    std::vector<uint32_t> order(vision.dim);
    for (int i = 0; i < vision.dim; ++i) order[i] = exchanged(i);
    return ops::Norm{loader.keep(mx::take(loader.floats(path + name, {vision.dim}), ops::array_of(order), 0)), eps};
  };
  return {norm("input_layernorm"),
          norm("pre_feedforward_layernorm"),
          {linear("self_attn.q_proj", width, hidden, exchanged), linear("self_attn.k_proj", width, hidden, exchanged),
           linear("self_attn.v_proj", width, hidden)},
          {linear("mlp.gate_proj", vision.inner, hidden), linear("mlp.up_proj", vision.inner, hidden)},
          linear("self_attn.o_proj", hidden, width),
          linear("mlp.down_proj", hidden, vision.inner),
          ops::HeadNorms{head_norm("self_attn.q_norm.weight"), head_norm("self_attn.k_norm.weight"),
                         ops::Norm{loader.keep(mx::ones({vision.dim})), eps}},
          norm("post_attention_layernorm"),
          norm("post_feedforward_layernorm")};
}

}  // namespace

std::unique_ptr<Encoder> build_gemma4_vision(const Order& order) {
  const Json config = order.config.with(kGemmaVisionDefaults);
  weights::Loader& loader = order.loader;
  const std::string prefix = order.before("patch_embedder.");
  const float eps = float(config["rms_norm_eps"].positive());
  Vision vision(order, config, "num_hidden_layers", "num_attention_heads");
  const int hidden = vision.hidden;
  if (config["num_key_value_heads"].size_or(vision.heads, 1 << 16) != vision.heads)
    throw Error(Code::unsupported, "The vision_config has heads that share keys, which is not supported.");
  vision.cell = config["pooling_kernel_size"].size(8);
  vision.scale = 1;
  vision.pixel_gain = 2;
  vision.pixel_shift = -1;
  vision.stem = loader.linear(prefix + "patch_embedder.input_proj", hidden, 3 * vision.patch * vision.patch, false,
                              {.exact = true});
  vision.rope = axial_rope(config, 100, vision.dim, {1, 0});
  if (const Json both_ways = order.outer["text_config"]["use_bidirectional_attention"];
      both_ways.is_string() && both_ways.string() == "vision")
    vision.lookahead = Lookahead::windowed_layers;

  const int side = vision.most_patches_a_side = config["position_embedding_size"].size(1 << 16);
  const std::string table = prefix + "patch_embedder.position_embedding_table";
  vision.positions = loader.place(table, loader.stored(table, {2, side}, hidden), {.exact = true});
  vision.taps = [side](Vision::Place at, Vision::Place, std::vector<Vision::Tap>& all) {
    all.insert(all.end(), {{uint32_t(at.column)}, {uint32_t(side + at.row)}});
  };

  const bool standardises = config["standardize"].boolean_or(false);
  const mx::array bias = standardises ? loader.floats(prefix + "std_bias", {hidden}) : mx::array(0.0f);
  const mx::array gain = standardises ? loader.floats(prefix + "std_scale", {hidden}) : mx::array(1.0f);
  vision.outlets = {
      {vision.depth - 1,
       [=, cell = vision.cell, embedder = load_embedder(order, "embed_vision", hidden, eps)](const mx::array& x) {
         return embedder((pool_cells(x, cell) * std::sqrt(float(hidden)) - bias) * gain);
       }}};
  return vision.finish(prefix + "encoder.layers.", [&](const std::string& path) {
    return load_block(vision, path, eps, config["use_clipped_linears"].boolean_or(false));
  });
}

}  // namespace mi::media
