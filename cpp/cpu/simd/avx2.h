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

MI_INLINE __m256i add_pairs(__m256i x) { return _mm256_madd_epi16(x, _mm256_set1_epi16(1)); }

// The sums are added in assembly, or GCC would turn each chain into a tree, which needs more registers than there are.
template <bool Narrow>
struct Dot;

// Sums a whole span in 16 bits. The running sum may wrap, but it starts from -8 times the sum of the values, and the
// final sum of 32 centred products is at most 32 * 8 * 127 = 32512.
template <>
struct Dot<true> {
  static constexpr int kVectors = 2;
  static MI_INLINE int32_t start(int even, int odd) {
    return static_cast<int32_t>(uint32_t(-odd) << 16 | uint16_t(-even));
  }
  static MI_INLINE Words prepare(Words codes) { return codes; }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) {
    const __m256i pairs = _mm256_maddubs_epi16((__m256i)codes, (__m256i)values);
    asm volatile("vpaddw %2, %1, %0" : "=x"(sum) : "x"(sum), "x"(pairs));
    return sum;
  }
  static MI_INLINE Ints finish(Ints sum) { return (Ints)add_pairs((__m256i)sum); }
};

MI_INLINE Ints add_products(Ints sum, Words small, Ints values) {
  const __m256i products = add_pairs(_mm256_maddubs_epi16((__m256i)small, (__m256i)values));
  asm volatile("vpaddd %2, %1, %0" : "=x"(sum) : "x"(sum), "x"(products));
  return sum;
}

// Two neighbouring products are added in 16 bits, which saturate. They cannot if the two values add up to 128 at most.
template <>
struct Dot<false> {
  static constexpr int kVectors = 1;
  static constexpr bool kPaired = true;
  static MI_INLINE int32_t start(int even, int odd) { return -(even + odd); }
  static MI_INLINE Words prepare(Words codes) { return codes; }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) { return add_products(sum, codes, values); }
  static MI_INLINE Ints finish(Ints sum) { return sum; }
};

}  // namespace
}  // namespace mi::cpu
