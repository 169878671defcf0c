#pragma once

// The linear layers of encoders, of which Gemma 4's clamp what goes in and what comes out.

#include <optional>

#include "media/encoder.h"

namespace mi::media {

struct Projection {
  struct Bounds {
    float input_min, input_max, output_min, output_max;
  };

  ops::Linear linear;
  std::optional<Bounds> bounds = std::nullopt;
};

// Of a module of Gemma 4's, which holds its weights as "linear". Its outputs may be put in another order.
Projection load_clipped(weights::Loader& loader, const std::string& path, int outputs, int inputs, bool clipped,
                        weights::RowMap source_of = std::identity());

// Gemma 4's step from an encoder of that `width` into the language model. The module's name ends in `name`.
std::function<mx::array(const mx::array&)> load_embedder(const Order& order, const std::string& name, int width,
                                                         float eps);

// As in ops/linear.h. `norm` may be null.
std::vector<mx::array> project(const ops::Backend& backend, const mx::array& x, const ops::Norm* norm,
                               std::span<const Projection> layers);
mx::array project_through(const ops::Backend& backend, const mx::array& x, const ops::Norm* norm,
                          std::span<const Projection> layers, ops::Activation activation);
// residual + after(layer(x))
mx::array project_add(const ops::Backend& backend, const mx::array& x, const Projection& layer,
                      const std::optional<ops::Norm>& after, const mx::array& residual);

}  // namespace mi::media
