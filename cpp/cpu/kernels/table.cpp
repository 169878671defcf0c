// Compiled once for each instruction set, with MI_KERNELS naming its table.

#include "cpu/kernels/attention.h"
#include "cpu/kernels/block_product.h"
#include "cpu/kernels/code_attention.h"
#include "cpu/kernels/decoded_product.h"
#include "cpu/kernels/delta_rule.h"
#include "cpu/kernels/fit.h"
#include "cpu/kernels/nibbles.h"
#include "cpu/kernels/uniform_product.h"
#include "cpu/kernels/viterbi.h"

namespace mi::cpu {
namespace {

bool takes_floats(Format format) { return format.bits == 0 || format.coding > Coding::affine; }

int encoding_of(Format format) {
  if (takes_floats(format)) return 0;
  return 256 * centre_of(format) + span_of(format) + 4 * is_uniform(format) + 2 * is_paired(format) + is_narrow(format);
}

size_t encoded_bytes(int depth, Format format) {
  return takes_floats(format) ? depth * sizeof(float) : depth / span_of(format) * span_bytes(span_of(format), 1);
}

void encode(const float* x, int depth, Format format, int row, int rows, uint8_t* block) {
  if (takes_floats(format)) return encode_floats(x, depth, row, rows, reinterpret_cast<float*>(block));
  encode_codes(x, depth, format, row, rows, block);
}

template <bool Paired>
void multiply(const Panel& panel, const void* input, int rows, const float* start, float* out, uint8_t* scratch) {
  Floats first[kPanelVectors];
  MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) first[v] = load<Floats>(start + v * kLanes);
  if constexpr (Paired) {
    if (is_uniform(panel.format))
      return multiply_uniform<Dot<Paired>>(panel, static_cast<const uint8_t*>(input), rows, first, out);
  }
  for (int row = 0; row < rows; ++row) {
    MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) store(out + row * kPanel + v * kLanes, first[v]);
  }
  if (panel.format.bits == 0) return multiply_floats(panel, static_cast<const float*>(input), rows, out, scratch);
  if (takes_floats(panel.format)) return multiply_decoded(panel, static_cast<const float*>(input), rows, out, scratch);
  if (has_blocks(panel.format)) return multiply_blocks(panel, static_cast<const uint8_t*>(input), rows, out, scratch);
  with_bits(panel.format.bits, [&](auto bits) {
    constexpr bool narrow = bits.value <= kNarrowBits, may_be = narrow || (bits.value == 8 && Dot<false>::kPaired);
    (is_narrow(panel.format)
         ? multiply_codes<bits.value, may_be>
         : multiply_codes<bits.value, narrow>)(panel, static_cast<const uint8_t*>(input), rows, out, scratch);
  });
}

void multiply_pair(const Panel& panel, ptrdiff_t apart, const void* input, float* out) {
  if (panel.format.bits == 0) {
    return with_real(panel.format.real, [&](auto real) {
      multiply_float_pair<real.value>(panel, apart, static_cast<const float*>(input), out);
    });
  }
  with_bits(panel.format.bits, [&](auto bits) {
    constexpr bool narrow = bits.value <= kNarrowBits, may_be = narrow || (bits.value == 8 && Dot<false>::kPaired);
    (is_narrow(panel.format)
         ? multiply_code_block<bits.value, may_be, 1, true, 2>
         : multiply_code_block<bits.value, narrow, 1, true, 2>)(panel, float(centre_of(panel.format)),
                                                                static_cast<const uint8_t*>(input), out, apart);
  });
}

void expand_stretch(const Panel& panel, int first, float* out) {
  (has_blocks(panel.format) ? expand_blocks : expand_decoded)(panel, first, out);
}

void gather(const Panel& panel, int column, float* out) {
  if (panel.format.coding == Coding::affine) return gather_affine(panel, column, out);
  alignas(64) float weights[kStretch][kPanel];
  for (int k = 0; k < panel.depth; ++k) {
    if (k % kStretch == 0) expand_stretch(panel, k, weights[0]);
    out[k] = weights[k % kStretch][column];
  }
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
    .takes_coarse = Dot<false>::kPaired,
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
    .multiply = multiply<Dot<false>::kPaired>,
    .multiply_pair = multiply_pair,
    .store_tile = store_tile,
    .attend = attend,
    .attend_codes = attend_codes,
    .encode_query = encode_query,
    .store_codes = store_codes,
    .merge = merge,
    .delta_rule = delta_rule,
    .fit = fit,
    .pack = pack,
    .pack_nibbles = pack_nibbles,
    .gather = gather,
    .unpack_stretch = unpack_stretch,
    .expand_stretch = expand_stretch,
    .search_trellis = search_trellis,
};

}  // namespace mi::cpu
