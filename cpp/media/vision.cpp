#include "media/vision.h"

#include <cmath>

#include "base/error.h"
#include "layers/mlp.h"
#include "layers/rope.h"
#include "media/vision_encoder.h"

namespace mi::media {
namespace {

constexpr int kMaxPatchSide = 64, kMaxWidth = 1 << 16;

}  // namespace

Vision::Vision(const Order& order, const Json& config, const char* layers_key, const char* heads_key)
    : loader(order.loader),
      backend(loader.backend()),
      depth(config[layers_key].size(layers::kMaxLayers)),
      hidden(config["hidden_size"].size(kMaxWidth)),
      inner(config["intermediate_size"].size(kMaxWidth)),
      heads(config[heads_key].size(layers::kMaxHeads)),
      dim(config["head_dim"].size_or(hidden / heads, kMaxWidth)),
      model_hidden(order.hidden),
      patch(config["patch_size"].size(kMaxPatchSide)),
      scale(1 / std::sqrt(float(dim))),
      activation(layers::activation_of(config, config.has("hidden_activation") ? "hidden_activation" : "hidden_act")) {
  if (dim == 0 || dim % 4 || dim > cpu::kMaxHeadDim) {
    throw Error(Code::invalid_model, "The vision_config of config.json has heads of size ", dim,
                ". That must be a multiple of 4, and at most ", cpu::kMaxHeadDim, ".");
  }
}

void Vision::load_stem(const std::string& path) {
  const mx::Shape& stored = loader.shape_of(path + ".weight");
  colours_last = stored.size() > 2 && stored[1] != 3;
  const mx::Shape shape = stored.size() == 2 ? mx::Shape{hidden, 3 * frames * patch * patch}
                          : colours_last     ? mx::Shape{hidden, frames, patch, patch, 3}
                                             : mx::Shape{hidden, 3, frames, patch, patch};
  stem = loader.convolution(path, shape);
}

std::pair<Projection, Projection> Vision::load_mlp(const std::string& first, const std::string& second) const {
  const int wide = round_up(inner, 64);
  if (inner % 32 == 0 || !loader.quantizes()) return {linear(first, inner, hidden), linear(second, hidden, inner)};
  const auto repeat_last = [last = inner - 1](int row) { return std::min(row, last); };
  return {{{loader.place(first, loader.stored(first, {inner}, hidden).pick(wide, repeat_last), usage),
            loader.keep(mx::pad(loader.floats(first + ".bias", {inner}), std::pair(0, wide - inner)))}},
          {{loader.place(second, loader.stored(second, {hidden}, inner).widened(wide), usage),
            loader.array(second + ".bias", {hidden})}}};
}

std::unique_ptr<Encoder> Vision::finish(const std::string& prefix,
                                        const std::function<Block(const std::string&)>& make) {
  for (int i = 0; i < depth; ++i) blocks.push_back(make(join(prefix, i, '.')));
  const std::string further = join(prefix, depth, '.');
  if (const auto next = loader.tensors().lower_bound(further);
      next != loader.tensors().end() && next->first.starts_with(further)) {
    throw Error(Code::invalid_model, "The checkpoint holds the tensor ", next->first,
                ", for which the vision_config has no place.", weights::kMismatch);
  }
  return vision_encoder(std::move(*this));
}

ops::Rope axial_rope(const Json& config, double default_theta, int dim, std::array<int, 2> axes) {
  const Json settings = config["rope_parameters"];
  if (const std::string type = settings["rope_type"].string_or("axial"); type != "axial" && type != "default")
    throw Error(Code::unsupported, "The vision_config asks for the RoPE type \"", type, "\". Only axial is supported.");
  const std::vector<float> half =
      layers::plain_rope(settings["rope_theta"].positive_or(default_theta), dim / 2).frequencies;
  std::vector<float> both = half;
  both.insert(both.end(), half.begin(), half.end());
  ops::Rope rope(std::move(both), 1);
  for (const int axis : axes) rope.axes.insert(rope.axes.end(), half.size(), axis);
  return rope;
}

mx::array pool_cells(const mx::array& x, int cell) {
  return mx::mean(mx::unflatten(mx::astype(x, mx::float32), 0, {-1, cell * cell}), 1);
}

}  // namespace mi::media
