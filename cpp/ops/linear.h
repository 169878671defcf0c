#pragma once

// Products with weights. `x` is [tokens, inputs] throughout.

#include <memory>
#include <optional>
#include <vector>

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
};

// MLX's own, but for rows of a single group: there, version 0.32.5 has a kernel for Hopper cards that gives wrong
// results.
mx::array quantized_matmul(const mx::array& x, const mx::array& weights, const mx::array& scales,
                           const mx::array& biases, bool transpose, int group, int bits, mx::StreamOrDevice s);

// The rows of `table` for uint32 `ids`, which must be in range.
mx::array embed(const Backend& backend, const std::shared_ptr<const Matrix>& table, const mx::array& ids);

mx::array normalise(const Backend& backend, const mx::array& x, const Norm& norm);

// Each of the layers applied to x.
std::vector<mx::array> project(const Backend& backend, const mx::array& x, const std::vector<Linear>& layers);

// Each of the layers applied to norm(x).
std::vector<mx::array> norm_project(const Backend& backend, const mx::array& x, const Norm& norm,
                                    const std::vector<Linear>& layers);

// silu(gate(norm(x))) * up(norm(x))
mx::array norm_swiglu(const Backend& backend, const mx::array& x, const Norm& norm, const Linear& gate,
                      const Linear& up);

// The same with gelu.
mx::array norm_geglu(const Backend& backend, const mx::array& x, const Norm& norm, const Linear& gate,
                     const Linear& up);

// gelu(layer(norm(x))), or gelu(layer(x)) if `norm` is null.
mx::array norm_gelu(const Backend& backend, const mx::array& x, const Norm* norm, const Linear& layer);

// residual + layer(x)
mx::array project_add(const Backend& backend, const mx::array& x, const Linear& layer, const mx::array& residual);

}  // namespace mi::ops
