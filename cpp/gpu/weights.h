#pragma once

// A format that MLX has, or a trellis, in the terms of metal/weights.h.

#include "cpu/kernels.h"
#include "gpu/runtime.h"

namespace mi::gpu {

inline int coding_of(cpu::Format format) {
  using cpu::Coding;
  if (format.coding == Coding::affine) return format.bits ? kAffine : kFloats;
  if (format.coding == Coding::trellis) return kTrellis;
  if (format.coding == Coding::transposed_trellis) return kTransposedTrellis;
  return format.coding == Coding::mxfp4 ? kMxfp4 : format.coding == Coding::nvfp4 ? kNvfp4 : kMxfp8;
}

inline int bits_of(cpu::Format format, mx::Dtype real) { return format.bits ? format.bits : 8 * mx::size_of(real); }

inline int run_of(int coding, int bits, int group) {
  return coding == kFloats || coding == kTransposedTrellis ? 8 : bits == 8 || group == 16 ? 16 : 32;
}

}  // namespace mi::gpu
