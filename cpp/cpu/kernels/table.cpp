// Compiled once for each instruction set, with MI_KERNELS naming its table.

#include "cpu/kernels/attention.h"
#include "cpu/kernels/code_attention.h"
#include "cpu/kernels/code_product.h"
#include "cpu/kernels/delta_rule.h"
#include "cpu/kernels/fit.h"
#include "cpu/kernels/float_product.h"

namespace mi::cpu {
namespace {

int encoding_of(Format format) { return span_of(format) + 2 * is_paired(format) + is_narrow(format); }

size_t encoded_bytes(int depth, Format format) {
  return format.bits ? depth / span_of(format) * span_bytes(span_of(format), 1) : depth * sizeof(float);
}

void encode(const float* x, int depth, Format format, int row, int rows, uint8_t* block) {
  if (format.bits == 0) return encode_floats(x, depth, row, rows, reinterpret_cast<float*>(block));
  encode_codes(x, depth, format, row, rows, block);
}

void multiply(const Panel& panel, const void* input, int rows, const float* start, float* out, uint8_t* scratch) {
  Floats first[kPanelVectors];
  MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) first[v] = load<Floats>(start + v * kLanes);
  for (int row = 0; row < rows; ++row) {
    MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) store(out + row * kPanel + v * kLanes, first[v]);
  }
  if (panel.format.bits == 0) return multiply_floats(panel, static_cast<const float*>(input), rows, out, scratch);
  with_bits(panel.format.bits, [&](auto bits) {
    constexpr bool narrow = bits.value <= kNarrowBits, may_be = narrow || (bits.value == 8 && Dot<false>::kPaired);
    (is_narrow(panel.format)
         ? multiply_codes<bits.value, may_be>
         : multiply_codes<bits.value, narrow>)(panel, static_cast<const uint8_t*>(input), rows, out, scratch);
  });
}

void store_tile(const float* tile, int rows, int columns, const float* residual, float* out, size_t stride) {
  for (size_t row = 0; row < size_t(rows); ++row, tile += kPanel) {
    const size_t at = row * stride;
    for (int i = 0; i < kPanel; i += 16) __builtin_prefetch(out + at + 4 * stride + i, 1, 3);
    MI_UNROLL for (int i = 0; i < kPanel; i += kLanes) {
      const Floats value = load<Floats>(tile + i);
      store_some(out + at + i, columns - i, residual ? value + load_some(residual + at + i, columns - i, 0) : value);
    }
  }
}

}  // namespace

const Kernels MI_KERNELS = {
    .name = MI_KERNELS_NAME,
    .widen = widen,
    .narrow = narrow,
    .sum_of_squares = sum_of_squares,
    .rms_norm = rms_norm,
    .layer_norm = layer_norm,
    .activate = activate,
    .rotate = rotate,
    .max = max,
    .exp_sum = exp_sum,
    .encoding_of = encoding_of,
    .encoded_bytes = encoded_bytes,
    .encode = encode,
    .multiply = multiply,
    .store_tile = store_tile,
    .attend = attend,
    .attend_codes = attend_codes,
    .encode_query = encode_query,
    .store_codes = store_codes,
    .merge = merge,
    .delta_rule = delta_rule,
    .fit = fit,
    .pack = pack,
    .gather = gather,
};

}  // namespace mi::cpu
