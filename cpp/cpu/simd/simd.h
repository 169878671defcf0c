#pragma once

// The vocabulary of the kernels. Arithmetic comes from the compiler's vector types; the header of each instruction set
// adds fma, conversions, rounding, lookups among eight floats and among 16 bytes, and the integer dot product:
//
//   Dot<Narrow>::kVectors         vectors of outputs to hold for a full block of rows
//   Dot<Narrow>::start(even, odd) SpanInfo::start, from the sums of bytes 0-1 and of bytes 2-3 of a span's steps,
//                                 each times the centre of the codes
//   Dot<Narrow>::prepare(codes)   one step of unsigned codes, made ready for several rows
//   Dot<Narrow>::add(sum, prepared, values)
//   Dot<Narrow>::multiply(prepared, values)  the same from zero, if that takes fewer instructions
//   Dot<Narrow>::finish(sum)      the sum of (code - centre) * value over a span
//   Dot<true>::finish(sum, factors)  if `kPaired`, the same times a factor that both 16-bit halves hold
//   Dot<false>::kPaired           whether, for 8-bit codes, bytes 0-1 and bytes 2-3 of the values must each sum to ±128
//                                 at most
//   add_products(sum, small, values)  adds the products of four bytes from 0 to 127 with four signed ones
//
// Everything is in an unnamed namespace, since each instruction set compiles its own copy.

#include <cstddef>
#include <cstdint>

#include "cpu/kernels.h"

#if defined(MI_SIMD_AVX512) || defined(MI_SIMD_AVX512BW)
#define MI_VECTOR_BYTES 64
#elif defined(MI_SIMD_AVX2)
#define MI_VECTOR_BYTES 32
#else
#define MI_VECTOR_BYTES 16
#endif

#define MI_INLINE inline __attribute__((always_inline))
#define MI_UNROLL _Pragma("GCC unroll 16")

namespace mi::cpu {
namespace {

constexpr int kLanes = MI_VECTOR_BYTES / 4;
constexpr int kPanelVectors = kPanel / kLanes;

using Floats = float __attribute__((vector_size(MI_VECTOR_BYTES)));
using Ints = int32_t __attribute__((vector_size(MI_VECTOR_BYTES)));
using Words = uint32_t __attribute__((vector_size(MI_VECTOR_BYTES)));
using Halves = uint16_t __attribute__((vector_size(MI_VECTOR_BYTES / 2)));

template <bool Narrow>
constexpr int kCentre = Narrow ? 8 : 128;

template <class Vector>
MI_INLINE Vector load(const void* from) {
  Vector value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Vector>
MI_INLINE void store(void* to, Vector value) {
  __builtin_memcpy(to, &value, sizeof value);
}

// Subtracting zero keeps the sign of a zero, so the compiler makes this a plain broadcast.
MI_INLINE Floats splat(float value) { return value - Floats{}; }
MI_INLINE Ints splat(int32_t value) { return value - Ints{}; }

}  // namespace
}  // namespace mi::cpu

#if MI_VECTOR_BYTES == 64
#include "cpu/simd/avx512.h"
#elif defined(MI_SIMD_AVX2)
#include "cpu/simd/avx2.h"
#elif defined(MI_SIMD_NEON)
#include "cpu/simd/neon.h"
#else
#include "cpu/simd/portable.h"
#endif

namespace mi::cpu {
namespace {

template <class T>
MI_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
constexpr MI_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

MI_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }

// The next `count` floats, with `rest` in any lanes past them.
MI_INLINE Floats load_some(const float* from, int count, float rest) {
  if (count >= kLanes) return load<Floats>(from);
  Floats value = splat(rest);
  for (int i = 0; i < count; ++i) value[i] = from[i];
  return value;
}

MI_INLINE void store_some(float* to, int count, Floats value) {
  if (count >= kLanes) return store(to, value);
  for (int i = 0; i < count; ++i) to[i] = value[i];
}

// These two combine the lanes pairwise, in an order that is always the same.
template <class Vector, class Combine>
MI_INLINE auto fold_to_four(Vector v, [[maybe_unused]] Combine combine) {
#if MI_VECTOR_BYTES == 64
  const auto eight = combine(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7),
                             __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15));
#elif MI_VECTOR_BYTES == 32
  const auto eight = v;
#endif
#if MI_VECTOR_BYTES == 16
  return v;
#else
  return combine(__builtin_shufflevector(eight, eight, 0, 1, 2, 3), __builtin_shufflevector(eight, eight, 4, 5, 6, 7));
#endif
}

template <class Vector, class Combine>
MI_INLINE auto reduce(Vector v, Combine combine) {
  const auto four = fold_to_four(v, combine);
  const auto two = combine(four, __builtin_shufflevector(four, four, 2, 3, 0, 1));
  return combine(two[0], two[1]);
}

template <class Vector>
MI_INLINE auto sum_of(Vector v) {
  return reduce(v, [](auto a, auto b) { return a + b; });
}

template <class Vector>
MI_INLINE auto max_of(Vector v) {
  return reduce(v, [](auto a, auto b) { return greater(a, b); });
}

template <Real R>
constexpr int kRealBytes = R == Real::f32 ? 4 : 2;

MI_INLINE int bytes_of(Real real) { return real == Real::f32 ? 4 : 2; }

MI_INLINE Floats load_real(Real real, const void* from) {
  if (real == Real::f32) return load<Floats>(from);
  return real == Real::f16 ? from_f16(load<Halves>(from)) : from_bf16(load<Halves>(from));
}

MI_INLINE void store_real(Real real, void* to, Floats value) {
  if (real == Real::f32) return store(to, value);
  if (real == Real::f16) return store(to, to_f16(value));
  const Words bits = (Words)value;
  const Words rounded = value == value ? bits + 0x7FFF + (bits >> 16 & 1) : bits | 0x400000;
  store(to, __builtin_convertvector(rounded >> 16, Halves));
}

// Relative error under 3e-7. Gives 0 below -60, before products with it turn denormal, and passes NaN on.
MI_INLINE Floats exp(Floats x) {
  const Floats capped = lesser(splat(88.0f), x);
  // Adding 1.5 * 2^23 leaves the nearest integer in the low bits.
  const Floats shifted = fma(capped, splat(1.44269504f), splat(12582912.0f));
  const Floats n = shifted - 12582912.0f;
  const Floats r = fma(n, splat(-1.42860677e-6f), fma(n, splat(-0.693145752f), capped));
  Floats series = splat(1.0f / 720);
  constexpr float terms[] = {1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f, 1.0f};
  MI_UNROLL for (int i = 0; i < 6; ++i) series = fma(series, r, splat(terms[i]));
  return x < -60.0f ? Floats{} : series * (Floats)(((Words)shifted + 127) << 23);
}

}  // namespace
}  // namespace mi::cpu
