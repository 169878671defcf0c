#pragma once

#include "cpu/recurrence.h"
#include "layers/layer.h"

namespace mi::layers {

inline int taps_of(const Json& setting, int fallback) {
  return setting.is_null() ? fallback : int(setting.integer(2, 64));
}

// Gated DeltaNet, from the module "linear_attn".
Mixer delta_net(const Site& site, const Input& input, cpu::DeltaShape shape, int taps, ops::Activation activation);

// c * convolution(b * x), where b, c and x are projections of the stream, from the module "conv".
Mixer gated_convolution(const Site& site, const Input& input, int taps, bool bias);

}  // namespace mi::layers
