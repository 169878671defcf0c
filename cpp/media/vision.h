#pragma once

// The one vision transformer. A family chooses and names its parts.
//
// A picture is cut into cells, each of which becomes one token, and a cell into patches. The patches are kept cell by
// cell, so that to join or pool those of a token is a reshape, and any run of cells can go through a layer by itself.

#include "media/projection.h"
#include "ops/memory.h"

namespace mi::media {

struct Vision {
  // A patch's row and column, or how many of each a picture has.
  struct Place {
    int row, column;
  };
  // A row of the table of positions, and how much of it a patch gets.
  struct Tap {
    uint32_t row;
    float weight = 1;
  };
  struct Block {
    ops::Norm before_attention, before_mlp;
    // The queries, keys and values; and the MLP's first layer, or its gate and its first layer.
    std::vector<Projection> heads, up;
    Projection output, down;
    std::optional<ops::HeadNorms> head_norms = {};
    std::optional<ops::Norm> after_attention = {}, after_mlp = {};
  };
  // Makes one of the features from a block's outputs for some whole cells.
  struct Outlet {
    int block;
    std::function<mx::array(const mx::array&)> project;
  };

  // Reads the sizes, under those of these names that families differ in.
  Vision(const Order& order, const Json& config, const char* layers_key, const char* heads_key);

  // From the weights of a convolution over one patch, in PyTorch's layout or in MLX's.
  void load_stem(const std::string& path);
  // With a bias, for a block.
  Projection linear(const std::string& path, int outputs, int inputs) const {
    return {loader.linear(path, outputs, inputs, true, usage)};
  }
  // Two layers with biases. If they are to be quantized, zeros fill the inputs of the second up to a whole group.
  std::pair<Projection, Projection> load_mlp(const std::string& first, const std::string& second) const;
  // Calls `make` with the prefix of each block, and then leaves this one empty.
  std::unique_ptr<Encoder> finish(const std::string& prefix, const std::function<Block(const std::string&)>& make);

  // Only until the encoder is built.
  weights::Loader& loader;
  const ops::Backend backend;
  const int depth, hidden, inner, heads, dim, model_hidden;
  // On SmolVLM, inputs this coarse add less error than 8-bit weights do. Spans of 64 would double it.
  const weights::Usage usage{.coarse_span = 32};
  // Pixels along a patch, patches along a cell, and frames in a patch.
  const int patch;
  int cell = 1, frames = 1;
  // Every picture has this height and width, unless it is 0. No side has more patches than the other.
  int fixed_side = 0, most_patches_a_side = 1 << 16;

  ops::Linear stem;
  // A patch's values are [frames][rows][columns][3], or else have the colours first.
  bool colours_last = true;
  // After the processor's own normalisation.
  float pixel_gain = 1, pixel_shift = 0;
  std::shared_ptr<const ops::Matrix> positions;
  // Appends as many for each patch.
  std::function<void(Place patch, Place size, std::vector<Tap>&)> taps;
  // Its axes are a patch's row and then its column.
  std::optional<ops::Rope> rope;
  float scale;
  ops::Activation activation;
  std::vector<Block> blocks;
  std::vector<Outlet> outlets;

  // Of the language model.
  bool tokens_on_grid = false;
  Lookahead lookahead = Lookahead::none;
};

// Half of a head's pairs turn by the first of these axes, and half by the second, at the same frequencies.
ops::Rope axial_rope(const Json& config, double default_theta, int dim, std::array<int, 2> axes);

// [cells * patches, width] to the float32 mean of each cell.
mx::array pool_cells(const mx::array& x, int cell);

}  // namespace mi::media
