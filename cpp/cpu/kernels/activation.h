#pragma once

#include "cpu/kernels/dispatch.h"

namespace mi::cpu {
namespace {

// x times the normal distribution's integral, whose tail is Abramowitz and Stegun's 26.2.19: half of a polynomial to
// the power of -16, within 2e-7.
MI_INLINE Floats exact_gelu(Floats x) {
  constexpr float terms[] = {4.88906e-5f, 3.80036e-5f, 0.0032776263f, 0.0211410061f, 0.0498673470f, 1.0f};
  const Floats size = (Floats)((Ints)x & 0x7FFFFFFF);
  Floats power = splat(5.383e-6f);
  MI_UNROLL for (int k = 0; k < 6; ++k) power = fma(power, size, splat(terms[k]));
  MI_UNROLL for (int k = 0; k < 4; ++k) power *= power;
  return fma(size / power, splat(-0.5f), greater(Floats{}, x));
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
