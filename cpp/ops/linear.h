#pragma once

// Products with weights. `x` is [tokens, inputs] throughout.

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/activation.h"
#include "ops/matrix.h"

namespace mi::ops {

// A layer norm if it has a shift, and an RMS norm otherwise.
struct Norm {
  mx::array gain;
  float eps;
  std::optional<mx::array> shift = std::nullopt;
};

struct Linear {
  std::shared_ptr<const Matrix> weight;
  std::optional<mx::array> bias = std::nullopt;
  // [tokens, outputs], added to the product: what adapters make of this step's input.
  std::optional<mx::array> addend = std::nullopt;
};

// The rows of `table` for uint32 `ids`, which must be in range.
mx::array embed(const Backend& backend, const std::shared_ptr<const Matrix>& table, const mx::array& ids);

mx::array take_rows(const Backend& backend, const mx::array& x, std::span<const uint32_t> rows);

mx::array normalise(const Backend& backend, const mx::array& x, const Norm& norm);

// residual + norm(x)
mx::array add_normalised(const Backend& backend, const mx::array& x, const Norm& norm, const mx::array& residual);

// Each of the layers applied to x.
std::vector<mx::array> project(const Backend& backend, const mx::array& x, const std::vector<Linear>& layers);

// Each of the layers applied to norm(x).
std::vector<mx::array> norm_project(const Backend& backend, const mx::array& x, const Norm& norm,
                                    const std::vector<Linear>& layers);

// activation(first(norm(x))), times second(norm(x)) if there are two layers. `norm` may be null.
mx::array project_through(const Backend& backend, const mx::array& x, const Norm* norm,
                          const std::vector<Linear>& layers, Activation activation);

// residual + layer(x)
mx::array project_add(const Backend& backend, const mx::array& x, const Linear& layer, const mx::array& residual);

// x + down(project_through(x, norm, up, activation))
mx::array feed_forward(const Backend& backend, const mx::array& x, const Norm* norm, const std::vector<Linear>& up,
                       Activation activation, const Linear& down);

}  // namespace mi::ops
