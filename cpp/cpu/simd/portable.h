#pragma once

namespace mi::cpu {
namespace {

constexpr int kFloatVectors = 2;

MI_INLINE Floats fma(Floats a, Floats b, Floats c) { return a * b + c; }

// For magnitudes under 2^22: adding 1.5 * 2^23 leaves the nearest integer in the low bits.
MI_INLINE Ints round_to_ints(Floats x) { return (Ints)((Words)(x + 12582912.0f) - 0x4B400000); }

MI_INLINE Floats from_bf16(Halves x) { return (Floats)(__builtin_convertvector(x, Words) << 16); }

MI_INLINE Floats from_f16(Halves x) {
  const Ints bits = __builtin_convertvector(x, Ints), magnitude = bits & 0x7FFF;
  const Ints subnormal = (Ints)(__builtin_convertvector(magnitude, Floats) * 0x1p-24f);
  const Ints normal = (magnitude << 13) + (magnitude >= 0x7C00 ? splat(224 << 23) : splat(112 << 23));
  return (Floats)((Words)(magnitude < 0x400 ? subnormal : normal) | (Words)(bits & 0x8000) << 16);
}

MI_INLINE Halves to_f16(Floats x) {
  const Words magnitude = (Words)x & 0x7FFFFFFF;
  // Adding 0.5 rounds a small value to a multiple of 2^-24, which is left in the low bits.
  const Words subnormal = (Words)((Floats)magnitude + 0.5f) - 0x3F000000;
  const Words normal = (magnitude - (112 << 23) + 0xFFF + (magnitude >> 13 & 1)) >> 13;
  const Words special = magnitude > 0x7F800000 ? (Words)splat(0x7E00) : (Words)splat(0x7C00);
  const Words half = magnitude < 113 << 23 ? subnormal : magnitude < 143 << 23 ? normal : special;
  return __builtin_convertvector(half | ((Words)x >> 16 & 0x8000), Halves);
}

MI_INLINE Floats look_up(const float (&table)[8], Ints index) {
  return Floats{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
}

MI_INLINE Ints to_bytes(const Ints* x) {
  int8_t bytes[4 * kLanes];
  for (int i = 0; i < 4 * kLanes; ++i) bytes[i] = static_cast<int8_t>(x[i / kLanes][i % kLanes]);
  return load<Ints>(bytes);
}

MI_INLINE Ints from_bytes(const uint8_t* x) { return Ints{x[0], x[1], x[2], x[3]}; }

MI_INLINE Halves from_signed_bytes(const uint8_t* x) {
  return __builtin_convertvector((from_bytes(x) ^ 0x80) - 0x80, Halves);
}

MI_INLINE Words look_up_bytes(const uint8_t* table, Words indices) {
  uint8_t bytes[sizeof indices];
  store(bytes, indices);
  for (uint8_t& byte : bytes) byte = table[byte];
  return load<Words>(bytes);
}

MI_INLINE Ints sum_bytes(Words x) {
  const Words pairs = (x & 0x00FF00FF) + (x >> 8 & 0x00FF00FF);
  return (Ints)((pairs & 0xFFFF) + (pairs >> 16));
}

// Multiplies in 16 bits, where one product of a byte by a signed byte fits.
template <bool Narrow>
struct Dot {
  using Shorts = int16_t __attribute__((vector_size(MI_VECTOR_BYTES)));
  using UnsignedShorts = uint16_t __attribute__((vector_size(MI_VECTOR_BYTES)));

  static constexpr int kVectors = 1;
  static constexpr bool kPaired = false;
  static MI_INLINE int32_t start(int even, int odd) { return -(even + odd); }
  static MI_INLINE Words prepare(Words codes) { return codes; }
  static MI_INLINE Ints add_pairs(Shorts x) { return ((Ints)((Words)x << 16) >> 16) + ((Ints)x >> 16); }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) {
    const Shorts low = (Shorts)(codes & 0x00FF00FF) * ((Shorts)((UnsignedShorts)values << 8) >> 8);
    const Shorts high = (Shorts)((UnsignedShorts)codes >> 8) * ((Shorts)values >> 8);
    return sum + (Narrow ? add_pairs(low + high) : add_pairs(low) + add_pairs(high));
  }
  static MI_INLINE Ints finish(Ints sum) { return sum; }
};

MI_INLINE Ints add_products(Ints sum, Words small, Ints values) { return Dot<false>::add(sum, small, values); }

}  // namespace
}  // namespace mi::cpu
