#pragma once

#include <span>

#include "cpu/context.h"
#include "cpu/matrix.h"

namespace mi::cpu {

struct Projection {
  PackedMatrix matrix;
  const float* bias;  // [outputs], or null
  float* out;         // [rows][outputs]
};

// A layer norm if it has a shift, else an RMS norm if it has a gain, else nothing.
struct Norm {
  const float *gain = nullptr, *shift = nullptr;
  float eps = 0;

  void apply(const Kernels& kernels, const float* x, int count, float* out) const {
    shift ? kernels.layer_norm(x, gain, shift, eps, count, out) : kernels.rms_norm(x, gain, eps, count, out);
  }
};

enum class Activation {
  none,
  gelu,
  // The first projection's `out` gets silu(first) * second, and the second's is unused.
  swiglu,
  // Likewise, with gelu.
  geglu,
};

constexpr bool is_gated(Activation activation) {
  return activation == Activation::swiglu || activation == Activation::geglu;
}

// norm(x) times each of the matrices.
struct Product {
  const float* x;
  int rows;
  int stride;  // From one row of x to the next.
  std::span<const Projection> projections;
  Norm norm = {};
  Activation activation = Activation::none;
  // Added to the one output.
  const float* residual = nullptr;
};

void run_product(const Context& context, const Product& product);

}  // namespace mi::cpu
