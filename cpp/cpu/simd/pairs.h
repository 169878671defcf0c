#pragma once

// The integer dot product of x86 without VNNI, which multiplies bytes and adds them in pairs.

namespace mi::cpu {
namespace {

// The sums are added in assembly, or GCC would turn each chain into a tree, which needs more registers than there are.
template <bool Narrow>
struct Dot;

// Sums a whole span in 16 bits. The running sum may wrap, but it starts from minus the centre times the sum of the
// values, and a span is so short that its centred products fit: 32 * 8 * 127 = 32512, for 4 bits in a span of 64.
template <>
struct Dot<true> {
  static constexpr int kVectors = 2;
  static MI_INLINE int32_t start(int even, int odd) {
    return static_cast<int32_t>(uint32_t(-odd) << 16 | uint16_t(-even));
  }
  static MI_INLINE Words prepare(Words codes) { return codes; }
  static MI_INLINE Ints multiply(Words codes, Ints values) { return multiply_pairs(codes, values); }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) {
    const Ints pairs = multiply(codes, values);
    asm volatile("vpaddw %2, %1, %0" : "=v"(sum) : "v"(sum), "v"(pairs));
    return sum;
  }
  static MI_INLINE Ints finish(Ints sum, Ints factors = splat(0x10001)) { return add_pairs(sum, factors); }
};

MI_INLINE Ints add_products(Ints sum, Words small, Ints values) {
  const Ints products = add_pairs(multiply_pairs(small, values));
  asm volatile("vpaddd %2, %1, %0" : "=v"(sum) : "v"(sum), "v"(products));
  return sum;
}

MI_INLINE Ints sum_bytes(Words x) { return add_pairs(multiply_pairs(x, splat(0x01010101))); }

// Two neighbouring products are added in 16 bits, which saturate. They cannot if the two values add up to 128 at most.
template <>
struct Dot<false> {
  static constexpr int kVectors = kLanes / 8;
  static constexpr bool kPaired = true;
  static MI_INLINE int32_t start(int even, int odd) { return -(even + odd); }
  static MI_INLINE Words prepare(Words codes) { return codes; }
  static MI_INLINE Ints add(Ints sum, Words codes, Ints values) { return add_products(sum, codes, values); }
  static MI_INLINE Ints finish(Ints sum) { return sum; }
};

}  // namespace
}  // namespace mi::cpu
