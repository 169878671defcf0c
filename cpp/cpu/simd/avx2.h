#pragma once

#include <immintrin.h>

namespace mi::cpu {
namespace {

constexpr int kFloatVectors = 2;

MI_INLINE Floats fma(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
MI_INLINE Ints round_to_ints(Floats x) { return (Ints)_mm256_cvtps_epi32(x); }
MI_INLINE Floats from_f16(Halves x) { return _mm256_cvtph_ps((__m128i)x); }
MI_INLINE Floats from_bf16(Halves x) { return (Floats)_mm256_slli_epi32(_mm256_cvtepu16_epi32((__m128i)x), 16); }
MI_INLINE Halves to_f16(Floats x) { return (Halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT); }

MI_INLINE Floats look_up(const float (&table)[8], Ints index) {
  return _mm256_permutevar8x32_ps(load<Floats>(table), (__m256i)index);
}

// Four vectors of small integers as one vector of bytes, in order.
MI_INLINE Ints to_bytes(const Ints* x) {
  const __m256i mixed = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)x[0], (__m256i)x[1]),
                                           _mm256_packs_epi32((__m256i)x[2], (__m256i)x[3]));
  return (Ints)_mm256_permutevar8x32_epi32(mixed, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
}

MI_INLINE Ints from_bytes(const uint8_t* x) { return (Ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const __m128i*)x)); }

MI_INLINE Words look_up_bytes(const uint8_t* table, Words indices) {
  return (Words)_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), (__m256i)indices);
}

MI_INLINE Halves from_signed_bytes(const uint8_t* x) {
  return (Halves)_mm_cvtepi8_epi16(_mm_loadl_epi64((const __m128i*)x));
}

MI_INLINE Ints multiply_pairs(Words small, Ints values) {
  return (Ints)_mm256_maddubs_epi16((__m256i)small, (__m256i)values);
}
MI_INLINE Ints add_pairs(Ints x, Ints factors = splat(0x10001)) {
  return (Ints)_mm256_madd_epi16((__m256i)x, (__m256i)factors);
}

}  // namespace
}  // namespace mi::cpu

#include "cpu/simd/pairs.h"
