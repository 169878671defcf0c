#pragma once

// The parts of cpu/matrix.h that deal with the trellis.

#include "cpu/matrix.h"

namespace mi::cpu {

void pack_trellis(const Rows& rows, uint8_t* panel);
void pack_transposed_trellis(const Rows& band, uint8_t* panels);

// Writes the rings of `count` weights, and their one float16 scale. `importance` may not be null.
void quantize_trellis(const Kernels& kernels, const float* weights, const float* importance, int count, int bits,
                      uint8_t* rings, uint8_t* scale);

}  // namespace mi::cpu
