#pragma once

// The parts of cpu/matrix.h that deal with blocks and with mxfp8.

#include "cpu/matrix.h"

namespace mi::cpu {

void pack_blocks(const Kernels& kernels, const Rows& rows, uint8_t* panel);
void pack_mxfp8(const Rows& rows, uint8_t* panel);

// From GGUF's layout to MLX's.
void reorder_mxfp4(const Rows& rows, const Rows& out);

// One row. `importance` may not be null.
void quantize_mxfp4(const float* weights, const float* importance, int inputs, uint8_t* codes, uint8_t* exponents);

}  // namespace mi::cpu
