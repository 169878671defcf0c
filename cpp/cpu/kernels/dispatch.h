#pragma once

// Turns run-time values into template arguments.

#include "cpu/simd/simd.h"

namespace mi::cpu {
namespace {

template <auto Value>
struct Constant {
  static constexpr auto value = Value;
};

template <auto First, auto... Rest, class Body>
MI_INLINE void with_one_of(decltype(First) value, Body body) {
  if constexpr (sizeof...(Rest) > 0) {
    if (value != First) return with_one_of<Rest...>(value, body);
  }
  body(Constant<First>{});
}

template <class Body>
MI_INLINE void with_rows(int rows, Body body) {
  static_assert(kRowBlock == 6);
  with_one_of<6, 1, 2, 3, 4, 5>(rows, body);
}

template <class Body>
MI_INLINE void with_bits(int bits, Body body) {
  with_one_of<4, 8, 6, 5, 3, 2>(bits, body);
}

template <class Body>
MI_INLINE void with_real(Real real, Body body) {
  with_one_of<Real::bf16, Real::f16, Real::f32>(real, body);
}

}  // namespace
}  // namespace mi::cpu
