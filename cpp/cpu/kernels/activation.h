#pragma once

#include "cpu/kernels/dispatch.h"

namespace mi::cpu {
namespace {

// x times the normal distribution's integral, whose tail is Abramowitz and Stegun's 26.2.17: within 1e-7.
MI_INLINE Floats exact_gelu(Floats x) {
  constexpr float terms[] = {-1.821255978f, 1.781477937f, -0.356563782f, 0.319381530f};
  const Floats size = (Floats)((Ints)x & 0x7FFFFFFF);
  const Floats t = 1.0f / fma(size, splat(0.2316419f), splat(1.0f));
  Floats series = splat(1.330274429f * 0.39894228f);
  MI_UNROLL for (int k = 0; k < 4; ++k) series = fma(series, t, splat(terms[k] * 0.39894228f));
  return greater(Floats{}, x) - size * t * series * exp(x * x * -0.5f);
}

template <Curve C>
MI_INLINE Floats bend(Floats x, const Activation& activation) {
  const float limit = activation.limit;
  if constexpr (C == Curve::none) return x;
  if constexpr (C == Curve::silu) return x / (1.0f + exp(-x));
  if constexpr (C == Curve::sigmoid) return 1.0f / (1.0f + exp(-x));
  if constexpr (C == Curve::gelu) return exact_gelu(x);
  if constexpr (C == Curve::gelu_tanh) return x / (1.0f + exp(x * (x * x * -0.0713548163f - 1.5957691216f)));
  if constexpr (C == Curve::soft_cap) return limit - 2 * limit / (1.0f + exp(x * (2 / limit)));
  const Floats clamped = lesser(splat(limit), x);
  return clamped / (1.0f + exp(clamped * -activation.slope));
}

void activate(Activation activation, const float* x, const float* factors, int count, float* out) {
  using enum Curve;
  with_one_of<silu, gelu, gelu_tanh, sigmoid, soft_cap, clamped_silu, none>(activation.curve, [&](auto curve) {
    for (int i = 0; i < count; i += kLanes) {
      Floats value = bend<curve.value>(load_some(x + i, count - i, 0), activation);
      if (factors) {
        Floats factor = load_some(factors + i, count - i, 0);
        if constexpr (curve.value == clamped_silu)
          factor = greater(splat(-activation.limit), lesser(splat(activation.limit), factor)) + 1.0f;
        value *= factor;
      }
      store_some(out + i, count - i, value);
    }
  });
}

}  // namespace
}  // namespace mi::cpu
