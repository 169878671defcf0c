#pragma once

#include <immintrin.h>

namespace mi::cpu {
namespace {

constexpr int kFloatVectors = 2;

// The masked forms are the same instructions. GCC 12 warns of an uninitialised value inside the unmasked ones.
constexpr __mmask16 kAll = 0xFFFF;

MI_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
MI_INLINE Ints round_to_ints(Floats x) { return (Ints)_mm512_maskz_cvtps_epi32(kAll, x); }
MI_INLINE Floats from_f16(Halves x) { return _mm512_maskz_cvtph_ps(kAll, (__m256i)x); }
MI_INLINE Floats from_bf16(Halves x) { return (Floats)((Words)_mm512_maskz_cvtepu16_epi32(kAll, (__m256i)x) << 16); }
MI_INLINE Halves to_f16(Floats x) { return (Halves)_mm512_maskz_cvtps_ph(kAll, x, _MM_FROUND_TO_NEAREST_INT); }

MI_INLINE Floats look_up(const float (&table)[8], Ints index) {
  return _mm512_maskz_permutexvar_ps(kAll, (__m512i)index, _mm512_maskz_loadu_ps(0xFF, table));
}

MI_INLINE Ints to_bytes(const Ints* x) {
  __m128i parts[4];
  MI_UNROLL for (int i = 0; i < 4; ++i) parts[i] = _mm512_maskz_cvtepi32_epi8(kAll, (__m512i)x[i]);
  return load<Ints>(parts);
}

MI_INLINE Ints from_bytes(const uint8_t* x) { return (Ints)_mm512_maskz_cvtepu8_epi32(kAll, load<__m128i>(x)); }
MI_INLINE Halves from_signed_bytes(const uint8_t* x) { return (Halves)_mm256_cvtepi8_epi16(load<__m128i>(x)); }

MI_INLINE Words look_up_bytes(const uint8_t* table, Words indices) {
  return (Words)_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(kAll, load<__m128i>(table)), (__m512i)indices);
}

#ifndef __AVX512VNNI__
MI_INLINE Ints multiply_pairs(Words small, Ints values) {
  return (Ints)_mm512_maddubs_epi16((__m512i)small, (__m512i)values);
}
MI_INLINE Ints add_pairs(Ints x, Ints factors = splat(0x10001)) {
  return (Ints)_mm512_madd_epi16((__m512i)x, (__m512i)factors);
}
#else
template <bool Narrow>
struct Dot {
  static constexpr int kVectors = 2;
  static constexpr bool kPaired = false;
  static MI_INLINE int32_t start(int even, int odd) { return -(even + odd); }
  static MI_INLINE Words prepare(Words codes) { return codes; }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) {
    // As an intrinsic, GCC copies the accumulator before and after each use.
    asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(codes), "v"(values));
    return sum;
  }
  static MI_INLINE Ints finish(Ints sum) { return sum; }
};

MI_INLINE Ints add_products(Ints sum, Words small, Ints values) { return Dot<false>::add(sum, small, values); }
MI_INLINE Ints sum_bytes(Words x) { return add_products(Ints{}, x, splat(0x01010101)); }
#endif

}  // namespace
}  // namespace mi::cpu

#ifndef __AVX512VNNI__
#include "cpu/simd/pairs.h"
#endif
