#pragma once

#include <span>

#include "cpu/context.h"
#include "cpu/matrix.h"

namespace mi::cpu {

struct Projection {
  PackedMatrix matrix;
  const float* bias;  // [outputs], or null
  float* out;         // [rows][outputs]
  // Added before any activation, unless null: [rows][outputs].
  const float* addend = nullptr;
  // From one row of `out` to the next, if that is not `outputs`.
  int stride = 0;
};

// A layer norm if it has a shift, else an RMS norm if it has a gain, else nothing.
struct Norm {
  const float *gain = nullptr, *shift = nullptr;
  float eps = 0;

  void apply(const Kernels& kernels, const float* x, int count, float* out) const {
    shift ? kernels.layer_norm(x, gain, shift, eps, count, out) : kernels.rms_norm(x, gain, eps, count, out);
  }
};

// norm(x) times each of the matrices.
struct Product {
  const float* x;
  int rows;
  int stride;  // From one row of x to the next.
  std::span<const Projection> projections;
  Norm norm = {};
  // With two projections, the first one's `out` gets activation(first) * second, and the second's is unused.
  Activation activation = {};
  // Added to the one output.
  const float* residual = nullptr;
  // Which row of x each row is, unless null.
  const uint32_t* picks = nullptr;

  bool is_gated() const { return activation.curve != Curve::none && projections.size() == 2; }
};

void run_product(const Context& context, const Product& product);

// The threads share out all of them at once, so many small products cost no more than one large one.
void run_products(const Context& context, std::span<const Product> products);

// residual + down(activation(up(norm(x)))). The outputs of `up` are unused, and `down` is [rows][outputs].
struct FeedForward {
  Product up;
  Projection down;
  const float* residual;
};

constexpr int kFedRows = 6 * kRowBlock;
// Each thread takes up to that many rows through both products, so that what lies between them never leaves its cache.
void run_feed_forward(const Context& context, const FeedForward& layer);

}  // namespace mi::cpu
