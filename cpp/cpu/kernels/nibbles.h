#pragma once

// Repacks MLX's 4-bit codes. Streamed experts pass through here for every token, so it has to keep up with a disk.

#include <utility>

#include "cpu/simd/simd.h"

namespace mi::cpu {
namespace {

using Quad = uint32_t __attribute__((vector_size(16)));

// Four words from each of the rows 0, 4, 8 and so on.
MI_INLINE Words load_quads(const uint8_t* from, [[maybe_unused]] size_t stride) {
#if MI_VECTOR_BYTES == 16
  return load<Words>(from);
#else
  const auto two = [&](const uint8_t* row) {
    return __builtin_shufflevector(load<Quad>(row), load<Quad>(row + 4 * stride), 0, 1, 2, 3, 4, 5, 6, 7);
  };
#if MI_VECTOR_BYTES == 32
  return two(from);
#else
  return __builtin_shufflevector(two(from), two(from + 8 * stride), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14,
                                 15);
#endif
#endif
}

// Within each four lanes, takes `Width` lanes from a and from b in turn, from lane `First` on.
template <int Width, int First, int... Lane>
MI_INLINE Words zip(Words a, Words b, std::integer_sequence<int, Lane...>) {
  return __builtin_shufflevector(
      a, b, (Lane / 4 * 4 + First + (Width == 1 ? Lane % 4 / 2 : Lane % 2) + Lane / Width % 2 * kLanes)...);
}

// Exchanges the bits of `mask` with those that are `distance` higher.
MI_INLINE Words exchange_bits(Words x, uint32_t mask, int distance) {
  const Words differing = (x ^ x >> distance) & mask;
  return x ^ differing ^ differing << distance;
}

void pack_nibbles(const uint8_t* rows, size_t stride, int runs, uint8_t* planes) {
  constexpr std::make_integer_sequence<int, kLanes> lanes;
  for (int run = 0; run < runs; ++run, rows += kRun / 2, planes += 4 * kStepBytes) {
    for (size_t column = 0; column < kPanel; column += kLanes) {
      Words own[4];
      MI_UNROLL for (int i = 0; i < 4; ++i) own[i] = load_quads(rows + (column + i) * stride, stride);
      const Words low[] = {zip<1, 0>(own[0], own[1], lanes), zip<1, 0>(own[2], own[3], lanes)};
      const Words high[] = {zip<1, 2>(own[0], own[1], lanes), zip<1, 2>(own[2], own[3], lanes)};
      const Words words[] = {zip<2, 0>(low[0], low[1], lanes), zip<2, 2>(low[0], low[1], lanes),
                             zip<2, 0>(high[0], high[1], lanes), zip<2, 2>(high[0], high[1], lanes)};
      // From the codes 01234567 to 04261537, and then to 04152637.
      MI_UNROLL for (int i = 0; i < 4; ++i) {
        store(planes + i * kStepBytes + 4 * column, exchange_bits(exchange_bits(words[i], 0xF0F0, 12), 0xFF00, 8));
      }
    }
  }
}

}  // namespace
}  // namespace mi::cpu
