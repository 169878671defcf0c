#pragma once

#include <optional>

#include "ops/backend.h"

namespace mi::ops {

using cpu::Activation;
using cpu::Curve;

// curve(x) * factors, which have the same shape.
mx::array activate(const Backend& backend, Activation activation, const mx::array& x,
                   const std::optional<mx::array>& factors = std::nullopt);

mx::array clamp(const Backend& backend, const mx::array& x, float low, float high);

// In float32, so that a half-precision x is rounded once.
mx::array times(const mx::array& x, float gain);

}  // namespace mi::ops
