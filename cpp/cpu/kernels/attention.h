#pragma once

// Each page is attended on its own and the pages are merged in order. Pages start at fixed positions, so a query's
// result does not depend on which other queries run with it, nor on which thread takes which page.

#include "cpu/kernels/activation.h"
#include "cpu/kernels/float_product.h"
#include "cpu/kernels/page_codes.h"

namespace mi::cpu {
namespace {

MI_INLINE int positions_seen(const Queries& queries) {
  int positions = 0;
  for (int r = 0; r < queries.rows; ++r) positions = greater(positions, queries.visible[r]);
  return positions;
}

// A hidden score is finite, so that a page with nothing to see merges as nothing, and not as NaN. `unit` is what a
// bias of 1 adds.
MI_INLINE void hide_masked(const Queries& queries, int row, float unit, float* __restrict scores) {
  if (const float* __restrict biases = queries.biases[row]) {
    for (int i = 0, count = queries.visible[row]; i < count; ++i) scores[i] += unit * biases[i];
  }
  for (int i = 0; i < queries.hidden[row]; ++i) scores[i] = -1e30f;
  const uint8_t* __restrict mask = queries.masks[row];
  if (!mask) return;
  for (int i = 0, count = queries.visible[row]; i < count; ++i) scores[i] = mask[i] ? scores[i] : -1e30f;
}

float sum_unmasked(const float* scores, const uint8_t* mask, int count, float top) {
  alignas(64) float packed[kPage + kLanes];
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    if (mask[i]) packed[kept++] = scores[i];
  }
  store(packed + kept, splat(-kInfinity));
  return exp_sum(packed, top, 1, (kept + kLanes - 1) / kLanes * kLanes, packed);
}

void attend(const Queries& queries, const Page& page, float* partials) {
  const auto& [dim, padded, integers, keys, values, bytes] = *page.layout;
  const size_t stride = padded + kPartialExtra;
  const int positions = positions_seen(queries), rows = queries.rows;
  constexpr int kStride = kPage + kLanes;
  alignas(64) float scores[kRowBlock][kStride], unpacked[kUnpackedDepth * kPanel];
  const auto multiply = [&](const Panels& panels, FloatOperands op) {
    if (!panels.bits)
      return with_one_of<Real::f16, Real::f32>(panels.real,
                                               [&](auto r) { multiply_float_rows<r.value, true>(rows, op); });
    op.weights = reinterpret_cast<const uint8_t*>(unpacked);
    multiply_float_rows<Real::f32, false>(rows, op);
  };

  // Keys prefetch the values, and values the next page's keys.
  for (int first = 0, panel = 0; first < positions; first += kPanel, ++panel) {
    const size_t at = panel * keys.panel_bytes;
    const uint8_t* ahead = page.data + values.at + at;
    if (keys.bits) (keys.bits == 8 ? unpack_keys<8> : unpack_keys<4>)(page, panel, ahead, unpacked);
    multiply(keys, {queries.values, size_t(padded), page.data + at, dim, &scores[0][first], kStride, false, ahead});
  }
  for (int r = 0; r < rows; ++r) {
    const int visible = queries.visible[r];
    float* summary = partials + r * stride + padded;
    if (queries.cap) activate({Curve::soft_cap, queries.cap}, scores[r], nullptr, visible, scores[r]);
    hide_masked(queries, r, 1, scores[r]);
    // Whole vectors, since a part of one is read and written a lane at a time.
    const int whole = (visible + kLanes - 1) / kLanes * kLanes;
    store(scores[r] + visible, splat(-kInfinity));
    summary[0] = max(scores[r], whole);
    if (queries.skips_masked) summary[1] = sum_unmasked(scores[r], queries.masks[r], visible, summary[0]);
    const float sum = exp_sum(scores[r], summary[0], 1, whole, scores[r]);
    if (!queries.skips_masked) summary[1] = sum;
    for (int i = whole; i < positions; ++i) scores[r][i] = 0;
  }
  const uint8_t* next = page.next ? page.next : page.data;
  if (keys.bits) {
    for (size_t at = padded / kPanel * values.panel_bytes; at < values.at; at += 64) prefetch(next + at);
    for (size_t at = values.scales_at; at < bytes; at += 64) prefetch(next + at);
  }
  for (int first = 0, panel = 0; first < padded; first += kPanel, ++panel) {
    const size_t at = panel * values.panel_bytes;
    if (values.bits)
      with_one_of<8, 4, 3>(values.bits,
                           [&](auto b) { unpack_values<b.value>(page, panel, positions, next + at, unpacked); });
    multiply(values, {&scores[0][0], kStride, page.data + values.at + at, positions, partials + first, stride, false,
                      next + at});
  }
}

void merge(float* total, const float* partial, int padded) {
  const float top = greater(total[padded], partial[padded]);
  const Floats factors = exp(Floats{total[padded] - top, partial[padded] - top});
  for (int i = 0; i < padded; i += kLanes) {
    store(total + i, fma(load<Floats>(partial + i), splat(factors[1]), load<Floats>(total + i) * factors[0]));
  }
  total[padded] = top;
  total[padded + 1] = total[padded + 1] * factors[0] + partial[padded + 1] * factors[1];
}

}  // namespace
}  // namespace mi::cpu
