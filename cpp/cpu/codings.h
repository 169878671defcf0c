#pragma once

// The ways in which codes stand for weights. Like cpu/kernels.h, this holds plain data only.

#include <cstdint>

namespace mi::cpu {

enum class Coding {
  // Blocks, in the order of kBlockTypes. GGUF keeps a block's scales among its codes, and MLX in a tensor of their own.
  q4_0,
  q4_1,
  q5_0,
  q5_1,
  q8_0,
  q2_k,
  q3_k,
  q4_k,
  q5_k,
  q6_k,
  iq4_nl,
  iq4_xs,
  gguf_mxfp4,
  mxfp4,
  nvfp4,
  // code * scale + bias; or floats, if there are no bits.
  affine,
  // These are decoded to floats, since their values do not fit a byte.
  mxfp8,
  trellis,
  // Coded along the outputs, with a scale for each input.
  transposed_trellis,
};

// What 4-bit codes stand for, plus the centre. FP4's values are doubled, which makes them whole.
constexpr uint8_t kIq4Values[16] = {1, 24, 45, 63, 79, 93, 106, 118, 129, 141, 153, 166, 181, 197, 217, 241};
constexpr uint8_t kFp4Values[16] = {12, 13, 14, 15, 16, 18, 20, 24, 12, 11, 10, 9, 8, 6, 4, 0};

// A weight is value * scale + bias if the type is biased, and (value - centre) * scale if not. Its value is its code,
// or what `values` holds for the code. Each group's scale and bias follow from the block's fields.
struct BlockType {
  const char* name;
  int weights, bytes;  // Of a stored block. MLX's scales are not counted in its bytes.
  int bits, group;
  // Products subtract the centre from each value, which keeps the sums of a group small.
  int centre;
  bool biased;
  struct Fields {
    int at = 0, count = 0;
  } halves, smalls;  // Float16s and single bytes.
  const uint8_t* values = nullptr;
};

constexpr BlockType kBlockTypes[] = {
    {"Q4_0", 32, 18, 4, 32, 8, false, {0, 1}, {}},
    {"Q4_1", 32, 20, 4, 32, 0, true, {0, 2}, {}},
    {"Q5_0", 32, 22, 5, 32, 16, false, {0, 1}, {}},
    {"Q5_1", 32, 24, 5, 32, 16, true, {0, 2}, {}},
    {"Q8_0", 32, 34, 8, 32, 128, false, {0, 1}, {}},
    {"Q2_K", 256, 84, 2, 16, 0, true, {80, 2}, {0, 16}},
    {"Q3_K", 256, 110, 3, 16, 4, false, {108, 1}, {96, 12}},
    {"Q4_K", 256, 144, 4, 32, 0, true, {0, 2}, {4, 12}},
    {"Q5_K", 256, 176, 5, 32, 16, true, {0, 2}, {4, 12}},
    {"Q6_K", 256, 210, 6, 16, 32, false, {208, 1}, {192, 16}},
    {"IQ4_NL", 32, 18, 4, 32, 128, false, {0, 1}, {}, kIq4Values},
    {"IQ4_XS", 256, 136, 4, 32, 128, false, {0, 1}, {2, 6}, kIq4Values},
    {"MXFP4", 32, 17, 4, 32, 12, false, {}, {0, 1}, kFp4Values},
    {"mxfp4", 32, 16, 4, 32, 12, false, {}, {0, 1}, kFp4Values},
    {"nvfp4", 32, 16, 4, 16, 12, false, {}, {0, 2}, kFp4Values},
};
static_assert(sizeof kBlockTypes == sizeof(BlockType) * int(Coding::affine));

// A trellis codes 256 weights as a ring of 256 * bits bits. Weight t has a state, the 12 bits from (255 - t) * bits on.
// Its value is the sum of the four bytes of state * multiplier + increment, less the mean, over the deviation.
constexpr int kRing = 256;
constexpr int kStateBits = 12;
constexpr uint32_t kTrellisMultiplier = 34038481, kTrellisIncrement = 76625530;
constexpr float kTrellisMean = 510, kTrellisDeviation = 147.800537109375f;

}  // namespace mi::cpu
