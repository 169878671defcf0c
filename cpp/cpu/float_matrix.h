#pragma once

#include <vector>

#include "base/block.h"
#include "cpu/context.h"
#include "cpu/matrix.h"

namespace mi::cpu {

// A small float32 layer that the host applies itself, whichever device runs the model.
class FloatMatrix {
 public:
  // `weights` is [outputs][inputs], and `bias` is [outputs] or empty.
  FloatMatrix(const Kernels& kernels, const float* weights, int outputs, int inputs, std::vector<float> bias = {});

  int outputs() const { return packed_.outputs; }
  int inputs() const { return packed_.inputs; }

  // Writes out[rows][outputs]. Rows of `x` start `stride` apart, and may overlap.
  void apply(const Context& context, const float* x, int rows, int stride, float* out) const;

 private:
  PackedMatrix packed_;
  Block memory_;
  std::vector<float> bias_;
};

}  // namespace mi::cpu
