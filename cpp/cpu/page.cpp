#include "cpu/page.h"

#include <algorithm>

namespace mi::cpu {

void write_position(const Kernels& kernels, PageShape shape, const float* key, const float* value, int slot,
                    uint8_t* page) {
  if (shape.encoding == PageEncoding::int8) return kernels.store_codes(key, value, shape.padded(), slot, page);
  const int dim = shape.dim;
  uint16_t halves[kMaxHeadDim];
  kernels.narrow(Real::f16, key, dim, halves);
  auto* keys = reinterpret_cast<uint16_t*>(page);
  uint16_t* column = keys + slot / kPanel * kPanel * dim + slot % kPanel;
  for (int d = 0; d < dim; ++d) column[d * kPanel] = halves[d];

  uint16_t* row = keys + kPage * dim + slot * kPanel;
  for (int d = 0; d < dim; d += kPanel) kernels.narrow(Real::f16, value + d, kPanel, row + d * kPage);
}

void read_key(const Kernels& kernels, PageShape shape, const uint8_t* page, int slot, float* key) {
  const int first = slot - slot % kPanel, column = slot % kPanel;
  if (shape.encoding == PageEncoding::int8) {
    const float scale = reinterpret_cast<const PageScales*>(page + 2 * kPage * shape.padded())->keys[slot];
    const uint8_t* codes = page + first * shape.padded() + 4 * column;
    for (int d = 0; d < shape.dim; ++d) key[d] = float(codes[d / 4 * kStepBytes + d % 4] - 128) * scale;
    return;
  }
  const uint16_t* keys = reinterpret_cast<const uint16_t*>(page) + first * shape.dim + column;
  uint16_t halves[kMaxHeadDim];
  for (int d = 0; d < shape.dim; ++d) halves[d] = keys[d * kPanel];
  kernels.widen(Real::f16, halves, shape.dim, key);
}

}  // namespace mi::cpu
