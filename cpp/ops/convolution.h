#pragma once

#include "ops/linear.h"

namespace mi::ops {

// Over three frames, with one of zeros at either end. The weights are [outputs, 3 * channels].
struct Convolution {
  Linear linear;
  // PyTorch stores each channel's three taps together, and MLX each tap's channels.
  bool taps_last;
  int stride;
};

// [frames, channels] to gelu of [frames / stride, outputs].
mx::array convolve_gelu(const Backend& backend, const mx::array& x, const Convolution& layer);

}  // namespace mi::ops
