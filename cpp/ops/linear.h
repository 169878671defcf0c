#pragma once

// Products with weights. `x` is [tokens, inputs] throughout.

#include <memory>
#include <optional>
#include <vector>

#include "ops/matrix.h"

namespace mi::ops {

struct RmsNorm {
  mx::array gain;
  float eps;
};

struct Linear {
  std::shared_ptr<const Matrix> weight;
  std::optional<mx::array> bias = std::nullopt;
};

// MLX's own, but for rows of a single group: there, version 0.32.5 has a kernel for Hopper cards that gives wrong
// results.
mx::array quantized_matmul(const mx::array& x, const mx::array& weights, const mx::array& scales,
                           const mx::array& biases, bool transpose, int group, int bits, mx::StreamOrDevice s);

// The rows of `table` for uint32 `ids`, which must be in range.
mx::array embed(const Backend& backend, const std::shared_ptr<const Matrix>& table, const mx::array& ids);

// Each of the layers applied to norm(x).
std::vector<mx::array> norm_project(const Backend& backend, const mx::array& x, const RmsNorm& norm,
                                    const std::vector<Linear>& layers);

// silu(gate(norm(x))) * up(norm(x))
mx::array norm_swiglu(const Backend& backend, const mx::array& x, const RmsNorm& norm, const Linear& gate,
                      const Linear& up);

// residual + layer(x)
mx::array project_add(const Backend& backend, const mx::array& x, const Linear& layer, const mx::array& residual);

}  // namespace mi::ops
