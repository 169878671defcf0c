#pragma once

// A trellis in MLX's arrays, as our GPU kernels read it: uint32 codes [outputs, inputs * bits / 32], and float16
// scales.
//
//   Along the inputs  As checkpoints hold it, with scales [outputs, 1]
//   Transposed        For each band of 256 outputs, and each word of a ring, that word of every input's ring. Each band
//                     has the inputs' scales, [inputs]

#include <span>

#include "base/mlx.h"
#include "cpu/matrix.h"

namespace mi::ops {

mx::Shape trellis_scales_shape(int outputs, int inputs, cpu::Format format);

// Copies a band, whose first row is `first`, to the memory of those two arrays.
void store_trellis(const cpu::Rows& rows, int first, uint8_t* codes, uint8_t* scales);

// The twin of our kernels' decoding: the two arrays as float32 [outputs, inputs].
mx::array decode_trellis(std::span<const mx::array> arrays, cpu::Format format);

}  // namespace mi::ops
