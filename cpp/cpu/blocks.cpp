#include "cpu/blocks.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <utility>

namespace mi::cpu {
namespace {

// GGUF's way to store `Count` numbers of `Bits` bits: the low bits of `Width` bytes hold the first `Width` of them, the
// next bits the next, and so on until the bytes are full. They are added to the codes, from bit `Shift` on.
template <int Count, int Bits, int Width, int Shift = 0>
void add_plane(const uint8_t* __restrict in, uint8_t* __restrict codes) {
  for (int first = 0; first < Count; in += Width) {
    for (int at = 0; at < 8; at += Bits, first += Width) {
      for (int i = 0; i < Width; ++i) codes[first + i] |= (in[i] >> at & ((1 << Bits) - 1)) << Shift;
    }
  }
}

template <Coding C>
void read_block_codes(const uint8_t* block, uint8_t* codes) {
  using enum Coding;
  constexpr BlockType type = kBlockTypes[int(C)];
  const uint8_t* end = block + type.bytes;
  if constexpr (C == q8_0) {
    for (int i = 0; i < 32; ++i) codes[i] = block[2 + i] ^ 0x80;
  } else if constexpr (C == q2_k) {
    add_plane<256, 2, 32>(block + 16, codes);
  } else if constexpr (C == q3_k) {
    add_plane<256, 2, 32>(block + 32, codes);
    add_plane<256, 1, 32, 2>(block, codes);
  } else if constexpr (C == q4_k || C == q5_k) {
    add_plane<256, 4, 32>(end - 128, codes);
    if constexpr (C == q5_k) add_plane<256, 1, 32, 4>(block + 16, codes);
  } else if constexpr (C == q6_k) {
    add_plane<256, 4, 64>(block, codes);
    add_plane<256, 2, 32, 4>(block + 128, codes);
  } else if constexpr (is_microscaled(C)) {
    add_plane<32, 4, 1>(block, codes);
  } else {
    add_plane<type.weights, 4, 16>(end - type.weights / 2, codes);
    if constexpr (type.bits == 5) add_plane<32, 1, 1, 4>(end - 20, codes);
  }
}

template <Coding C>
void pack_as(const Kernels& kernels, const Rows& rows, uint8_t* panel) {
  constexpr BlockType type = kBlockTypes[int(C)];
  const size_t blocks = rows.inputs / type.weights;
  const bool at_once = is_microscaled(C) && rows.count == kPanel;
  alignas(64) uint32_t steps[kStretch / 4][kPanel] = {};
  for (int first = 0; first < rows.inputs; first += kStretch) {
    const int depth = std::min(kStretch, rows.inputs - first);
    for (int k = 0; k < depth; k += type.weights, panel += (2 * type.halves.count + type.smalls.count) * kPanel) {
      for (int row = 0; row < rows.count; ++row) {
        const size_t index = row * blocks + (first + k) / type.weights;
        const uint8_t* block = rows.weights + index * type.bytes;
        const uint8_t* smalls = is_microscaled(C) ? rows.scales + index * type.smalls.count : block + type.smalls.at;
        for (int i = 0; i < type.halves.count; ++i)
          std::memcpy(panel + 2 * (i * kPanel + row), block + type.halves.at + 2 * i, 2);
        for (int i = 0; i < type.smalls.count; ++i) panel[(2 * type.halves.count + i) * kPanel + row] = smalls[i];
        if (at_once) continue;
        uint8_t codes[type.weights] = {};
        read_block_codes<C>(block, codes);
        for (int step = 0; step < type.weights / 4; ++step) std::memcpy(&steps[k / 4 + step][row], codes + 4 * step, 4);
      }
    }
    at_once ? kernels.pack_nibbles(rows.weights + first / 2, rows.inputs / 2, depth / kRun, panel)
            : kernels.pack(steps[0], depth / kRun, type.bits, panel);
    panel += depth / kRun * type.bits * kStepBytes;
  }
}

// Writes the codes for one scale, and returns their error over the square of that scale.
float round_to_fp4(const float* weights, const float* importance, float inverse, uint8_t* codes) {
  float errors[32];
  for (int i = 0; i < 32; ++i) {
    const float size = std::abs(weights[i]) * inverse;
    const int code =
        (size > 0.25f) + (size > 0.75f) + (size > 1.25f) + (size > 1.75f) + (size > 2.5f) + (size > 3.5f) + (size > 5);
    const float miss = size - 0.5f * float(code + std::max(code - 4, 0) + 2 * (code == 7));
    errors[i] = importance[i] * miss * miss;
    codes[i] = uint8_t(code | (weights[i] < 0) << 3);
  }
  float sum = 0;
  for (const float error : errors) sum += error;
  return sum;
}

void write_nibbles(const uint8_t* codes, uint8_t* out) {
  for (int i = 0; i < 16; ++i) out[i] = uint8_t(codes[2 * i] | codes[2 * i + 1] << 4);
}

}  // namespace

void pack_blocks(const Kernels& kernels, const Rows& rows, uint8_t* panel) {
  [&]<int... Index>(std::integer_sequence<int, Index...>) {
    constexpr void (*packers[])(const Kernels&, const Rows&, uint8_t*) = {pack_as<Coding(Index)>...};
    packers[int(rows.format.coding)](kernels, rows, panel);
  }(std::make_integer_sequence<int, int(Coding::affine)>());
}

void pack_mxfp8(const Rows& rows, uint8_t* panel) {
  for (size_t first = 0; first < size_t(rows.inputs); first += kRun, panel += (kRun + 1) * kPanel) {
    for (size_t row = 0; row < size_t(rows.count); ++row) {
      const size_t at = row * rows.inputs + first;
      panel[row] = rows.scales[at / kRun];
      for (int k = 0; k < kRun; ++k) panel[(k + 1) * kPanel + row] = rows.weights[at + k];
    }
  }
}

void reorder_mxfp4(const Rows& rows, const Rows& out) {
  for (size_t index = 0; index < size_t(rows.count) * rows.inputs / 32; ++index) {
    const uint8_t* block = rows.weights + index * block_type(Coding::gguf_mxfp4)->bytes;
    uint8_t codes[32] = {};
    read_block_codes<Coding::gguf_mxfp4>(block, codes);
    write_nibbles(codes, out.weights + 16 * index);
    out.scales[index] = block[0];
  }
}

// Of the least power of two that clips no weight and the one below it, the better is kept.
void quantize_mxfp4(const float* weights, const float* importance, int inputs, uint8_t* codes, uint8_t* exponents) {
  for (int first = 0; first < inputs; first += 32, weights += 32, importance += 32, codes += 16) {
    uint32_t largest = 0;
    for (int i = 0; i < 32; ++i) largest = std::max(largest, std::bit_cast<uint32_t>(std::abs(weights[i])));
    // 6 is 1.5 * 2^2.
    const int exponent = std::clamp(int((largest + 0x3FFFFF) >> 23) - 2, 3, 253);
    const float inverse = std::bit_cast<float>((254 - exponent) << 23);
    uint8_t wide[32], narrow[32];
    const bool clip =
        round_to_fp4(weights, importance, 2 * inverse, narrow) < 4 * round_to_fp4(weights, importance, inverse, wide);
    write_nibbles(clip ? narrow : wide, codes);
    *exponents++ = std::isfinite(std::bit_cast<float>(largest)) ? uint8_t(exponent - clip) : 255;
  }
}

}  // namespace mi::cpu
