// The encoder of Qwen3-VL and Qwen3.5: pictures of any size, two frames at a time, with a table of positions that is
// stretched over them and RoPE along both sides. Qwen3-VL's also feeds earlier blocks to the model's first layers.

#include <cmath>

#include "base/error.h"
#include "layers/layer.h"
#include "media/vision.h"

namespace mi::media {
namespace {

constexpr const char* kQwenDefaults = R"({
  "depth": 27, "hidden_size": 1152, "intermediate_size": 4304, "num_heads": 16, "hidden_act": "gelu_pytorch_tanh",
  "patch_size": 16, "spatial_merge_size": 2, "temporal_patch_size": 2, "num_position_embeddings": 2304,
  "deepstack_visual_indexes": [8, 16, 24]})";
constexpr float kQwenEps = 1e-6f;

// The two of the table's `side` rows or columns between which one of the picture's `count` lies. Their ends coincide.
std::array<Vision::Tap, 2> neighbours(int index, int count, int side) {
  const float at = float(index) * float(side - 1) / float(std::max(count - 1, 1)), past = at - std::floor(at);
  return {{{uint32_t(at), 1 - past}, {uint32_t(std::min(int(at) + 1, side - 1)), past}}};
}

// An MLP of a cell's patches, side by side. Its norm is of each patch, or else of the whole cell.
Vision::Outlet merger(const Vision& vision, const std::string& path, int block, bool norms_cell) {
  const int width = vision.cell * vision.cell * vision.hidden, normed = norms_cell ? width : vision.hidden;
  const ops::Norm norm = vision.loader.layer_norm(path + ".norm", normed, kQwenEps);
  const ops::Linear first = vision.loader.linear(path + ".linear_fc1", width, width, true);
  const ops::Linear second = vision.loader.linear(path + ".linear_fc2", vision.model_hidden, width, true);
  return {block, [=, backend = vision.backend](const mx::array& x) {
            const mx::array cells =
                mx::reshape(ops::normalise(backend, mx::reshape(x, {-1, normed}), norm), {-1, width});
            return ops::project(backend, ops::project_through(backend, cells, nullptr, {first}, {ops::Curve::gelu}),
                                {second})[0];
          }};
}

}  // namespace

std::unique_ptr<Encoder> build_qwen3_vl(const Order& order) {
  const Json config = order.config.with(kQwenDefaults);
  weights::Loader& loader = order.loader;
  const std::string prefix = order.before("patch_embed.");
  Vision vision(order, config, "depth", "num_heads");
  vision.cell = config["spatial_merge_size"].size(8);
  vision.frames = config["temporal_patch_size"].size(8);
  vision.tokens_on_grid = true;
  vision.load_stem(prefix + "patch_embed.proj");
  vision.rope = axial_rope(config, 1e4, vision.dim, {0, 1});

  const int count = config["num_position_embeddings"].size(1 << 20);
  vision.positions = loader.matrix(prefix + "pos_embed", count, vision.hidden, {.exact = true});
  vision.taps = [side = int(std::sqrt(count))](Vision::Place at, Vision::Place size, std::vector<Vision::Tap>& all) {
    for (const Vision::Tap row : neighbours(at.row, size.row, side)) {
      for (const Vision::Tap column : neighbours(at.column, size.column, side))
        all.push_back({row.row * side + column.row, row.weight * column.weight});
    }
  };

  vision.outlets = {merger(vision, prefix + "merger", vision.depth - 1, false)};
  if (order.outer["model_type"].string().starts_with("qwen3_vl")) {
    const Json blocks = config["deepstack_visual_indexes"];
    for (int i = 0, least = 0; const Json& index : blocks.list()) {
      const int block = int(index.integer(least, vision.depth - 1));
      vision.outlets.push_back(merger(vision, join(prefix, "deepstack_merger_list.", i++), block, true));
      least = block + 1;
    }
  }

  return vision.finish(prefix + "blocks.", [&](const std::string& path) {
    const int hidden = vision.hidden, width = vision.heads * vision.dim;
    const auto heads =
        loader.linears(path + "attn.qkv", {{"", width}, {"", width}, {"", width}}, hidden, true, vision.usage);
    const auto [up, down] = vision.load_mlp(path + "mlp.linear_fc1", path + "mlp.linear_fc2");
    return Vision::Block{loader.layer_norm(path + "norm1", hidden, kQwenEps),
                         loader.layer_norm(path + "norm2", hidden, kQwenEps),
                         {{heads[0]}, {heads[1]}, {heads[2]}},
                         {up},
                         vision.linear(path + "attn.proj", hidden, width),
                         down};
  });
}

}  // namespace mi::media
