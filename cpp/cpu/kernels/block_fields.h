#pragma once

// Turns the fields of blocks into a scale and a bias for each group. They are kept as stored, but with each field's 32
// outputs side by side, so that one formula serves a vector of them.

#include "cpu/kernels/dispatch.h"

namespace mi::cpu {
namespace {

constexpr size_t field_bytes(const BlockType& type) {
  return size_t(2 * type.halves.count + type.smalls.count) * kPanel;
}

// Half of 2^(exponent - 127). The two smallest give zero, since denormal numbers are slow. The largest is no number.
MI_INLINE Floats half_of_e8m0(Ints exponent) {
  return (Floats)((greater(exponent, splat(1)) - 1 + ((exponent + 1) >> 8)) << 23);
}

// E4M3 over 256, which is what its bits mean when they are moved into a float16.
MI_INLINE Floats e4m3_over_256(const uint8_t* codes) { return from_f16(from_signed_bytes(codes) << 7 & 0xBF80); }

template <Coding C>
MI_INLINE void read_fields(const uint8_t* fields, int column, Stretch::Line* lines) {
  using enum Coding;
  constexpr BlockType type = kBlockTypes[int(C)];
  const uint8_t* smalls = fields + 2 * type.halves.count * kPanel + column;
  const auto small = [&](int index) { return from_bytes(smalls + index * kPanel); };
  Floats first{}, second{};
  if constexpr (type.halves.count > 0) first = from_f16(load<Halves>(fields + 2 * column));
  if constexpr (type.halves.count > 1) second = from_f16(load<Halves>(fields + 2 * (kPanel + column)));

  MI_UNROLL for (int g = 0; g < type.weights / type.group; ++g) {
    Floats scale = first, bias = second;
    if constexpr (C == q2_k) {
      scale *= to_floats(small(g) & 15);
      bias = -bias * to_floats(small(g) >> 4);
    } else if constexpr (C == q3_k) {
      scale *= to_floats(((small(g % 8) >> g / 8 * 4 & 15) | (small(8 + g % 4) >> g / 4 * 2 & 3) << 4) - 32);
    } else if constexpr (C == q4_k || C == q5_k) {
      scale *= to_floats(g < 4 ? small(g) & 63 : (small(g + 4) & 15) | (small(g - 4) >> 2 & 48));
      bias = -bias * to_floats(g < 4 ? small(g + 4) & 63 : small(g + 4) >> 4 | (small(g) >> 2 & 48));
    } else if constexpr (C == q6_k) {
      scale = first * 0x1p-24f * to_floats((Ints)((Words)small(g) << 24));
    } else if constexpr (C == iq4_xs) {
      scale *= to_floats(((small(2 + g / 2) >> g % 2 * 4 & 15) | (small(g / 4) >> g % 4 * 2 & 3) << 4) - 32);
    } else if constexpr (C == mxfp4 || C == gguf_mxfp4) {
      scale = half_of_e8m0(small(0));
    } else if constexpr (C == nvfp4) {
      scale = e4m3_over_256(smalls + g * kPanel) * 128;
    }
    store(lines[g].scale + column, scale);
    if constexpr (type.biased) store(lines[g].bias + column, bias);
  }
}

// For `count` inputs. Returns the end of their fields.
template <Coding C>
const uint8_t* read_lines(const uint8_t* fields, int count, Stretch::Line* __restrict lines) {
  constexpr BlockType type = kBlockTypes[int(C)];
  for (int k = 0; k < count; k += type.weights, fields += field_bytes(type), lines += type.weights / type.group) {
    _Pragma("GCC unroll 1") for (int column = 0; column < kPanel; column += kLanes)
        read_fields<C>(fields, column, lines);
  }
  return fields;
}

}  // namespace
}  // namespace mi::cpu
