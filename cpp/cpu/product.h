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

// x, normalised if there is a gain, times each of the matrices.
struct Product {
  const float* x;  // [rows][inputs]
  int rows;
  const float* gain;
  float eps;
  std::span<const Projection> projections;
  // The first projection's `out` gets silu(first) * second, and the second's is unused.
  bool gated;
  // Added to the one output, or null.
  const float* residual;
};

void run_product(const Context& context, const Product& product);

}  // namespace mi::cpu
