#pragma once

// Rounds the input of a quantized product to int8, in the form that its format takes. cpu/kernels.h has the layout.

#include "cpu/kernels/dispatch.h"
#include "cpu/kernels/elementwise.h"

namespace mi::cpu {
namespace {

// Codes of up to this many bits take a faster path on AVX2, whose input is encoded differently.
constexpr int kNarrowBits = 4;

MI_INLINE bool has_blocks(Format format) { return format.coding < Coding::affine; }

MI_INLINE int centre_of(Format format) {
  if (has_blocks(format)) return kBlockTypes[int(format.coding)].centre;
  return format.bits <= kNarrowBits ? kCentre<true> : kCentre<false>;
}

MI_INLINE bool is_paired(Format format) {
  return Dot<false>::kPaired && (has_blocks(format) ? centre_of(format) == kCentre<false> : format.bits == 8);
}
// 8-bit codes can take that path too, if the values that share a 16-bit sum add up to 255 at most, signs aside.
MI_INLINE bool is_bounded(Format format) { return is_paired(format) && format.coarse_span && !has_blocks(format); }
MI_INLINE bool is_uniform(Format format) { return format.uniform && is_bounded(format); }
MI_INLINE bool is_narrow(Format format) { return centre_of(format) < kCentre<false> || is_bounded(format); }

MI_INLINE int span_of(Format format) {
  return lesser(format.group, is_bounded(format) ? format.coarse_span : kMaxSpan);
}
MI_INLINE size_t span_bytes(int span, int rows) { return rows * (span + sizeof(SpanInfo)); }
// Of one row's step, from the start of its span.
constexpr MI_INLINE int place_of(int step, int row, int rows) { return 16 * (step / 4 * rows + row) + 4 * (step % 4); }

// As integers, whose comparison ranks NaN highest and so passes it on to the scale. If `Paired`, they are raised so
// that two neighbours add up to 128 at most where the largest becomes 127.
template <bool Paired>
MI_INLINE Ints magnitudes(Floats x) {
  const Ints own = (Ints)x & 0x7FFFFFFF;
  if constexpr (!Paired) return own;
  using Pairs = uint64_t __attribute__((vector_size(MI_VECTOR_BYTES)));
  return greater(own, (Ints)((x + (Floats)((Pairs)x >> 32)) * (127.0f / 128)) & 0x7FFFFFFF);
}

// The sums of the lanes that become bytes 0-1 of a step, and of those that become bytes 2-3, are in lanes 0 and 2.
template <class Vector>
MI_INLINE auto sum_halves(Vector v) {
  const auto four = fold_to_four(v, [](auto a, auto b) { return a + b; });
  return four + __builtin_shufflevector(four, four, 1, 0, 3, 2);
}

// The size that becomes 127, as the bits of a float.
template <int Span, bool Paired, bool Bounded>
MI_INLINE int32_t top_of(const float* x) {
  Ints largest{};
  Floats sizes{};
  MI_UNROLL for (int i = 0; i < Span; i += kLanes) {
    largest = greater(largest, magnitudes<Paired>(load<Floats>(x + i)));
    sizes += (Floats)magnitudes<false>(load<Floats>(x + i));
  }
  if constexpr (!Bounded) return max_of(largest);
  const auto halves = sum_halves(sizes);
  // Rounding may add a half to each of the Span / 2 values.
  const float bound = greater(halves[0], halves[2]) * (127.0f / (255 - Span / 4));
  return greater(max_of(largest), __builtin_bit_cast(int32_t, bound));
}

template <int Span>
MI_INLINE SpanInfo round_span(const float* x, float top, int centre, bool narrow, uint8_t* steps, int rows) {
  constexpr int Vectors = Span / kLanes;
  const float inverse = top > 1e-30f ? 127 / top : 0;
  Ints rounded[kMaxSpan / kLanes] = {}, sums{};
  MI_UNROLL for (int v = 0; v < Vectors; ++v) {
    rounded[v] = round_to_ints(load<Floats>(x + v * kLanes) * inverse);
    sums = (Ints)((Words)sums + (Words)rounded[v]);
  }
  uint8_t bytes[kMaxSpan];
  MI_UNROLL for (int v = 0; v < Vectors; v += 4) store(bytes + v * kLanes, to_bytes(rounded + v));
  MI_UNROLL for (int i = 0; i < Span; i += 16) __builtin_memcpy(steps + i * rows, bytes + i, 16);
  if (!(top < kInfinity)) return {top - top, 0, 0, 0};

  const auto halves = sum_halves(sums);
  const int even = halves[0], odd = halves[2];
  const float scale = top / 127;
  return {scale, scale * float(even + odd),
          narrow ? Dot<true>::start(centre * even, centre * odd) : Dot<false>::start(centre * even, centre * odd), 0};
}

// In two passes, since each is a long chain of dependent steps, and the processor overlaps only short loops.
template <int Span>
void encode_spans(const float* x, int depth, Format format, int row, int rows, uint8_t* block) {
  const int spans = depth / Span, centre = centre_of(format);
  const bool narrow = is_narrow(format), bounded = is_bounded(format), paired = is_paired(format);
  const auto steps_of = [=](int span) { return block + span * span_bytes(Span, rows); };
  const auto info_of = [=](int span) { return steps_of(span) + rows * Span + row * sizeof(SpanInfo); };
  int32_t highest = 0;
  for (int span = 0; span < spans; ++span) {
    const float* own = x + span * Span;
    const int32_t top = bounded  ? top_of<Span, true, true>(own)
                        : paired ? top_of<Span, true, false>(own)
                                 : top_of<Span, false, false>(own);
    store(info_of(span), top);
    highest = greater(highest, top);
  }

  // A span's sum is under 2^16 in size, so with multiples up to this one, the row's fits 32 bits.
  const int most = INT16_MAX / spans;
  const float unit = __builtin_bit_cast(float, highest) / float(most), per_unit = unit > 1e-30f ? 1 / unit : 0;
  const bool uniform = is_uniform(format);
  for (int span = 0; span < spans; ++span) {
    const float top = load<float>(info_of(span));
    const int multiple = uniform && unit < kInfinity ? lesser(most, int(top * per_unit) + 1) : 1;
    SpanInfo info = round_span<Span>(x + span * Span, uniform ? float(multiple) * unit : top, centre, narrow,
                                     steps_of(span) + place_of(0, row, rows), rows);
    if (uniform) info = {unit < kInfinity ? unit * (1.0f / 127) : info.scale, 0, info.start, multiple * 0x10001};
    store(info_of(span), info);
  }
}

void encode_codes(const float* x, int depth, Format format, int row, int rows, uint8_t* block) {
  with_one_of<kMaxSpan, kRun, kRun / 2>(
      span_of(format), [&](auto span) { encode_spans<span.value>(x, depth, format, row, rows, block); });
}

}  // namespace
}  // namespace mi::cpu
