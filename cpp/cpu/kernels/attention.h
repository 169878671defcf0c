#pragma once

// Each page is attended on its own and the pages are merged in order. Pages start at fixed positions, so a query's
// result does not depend on which other queries run with it, nor on which thread takes which page.

#include "cpu/kernels/float_product.h"

namespace mi::cpu {
namespace {

MI_INLINE int positions_seen(const Queries& queries) {
  int positions = 0;
  for (int r = 0; r < queries.rows; ++r) positions = greater(positions, queries.visible[r]);
  return positions;
}

// A hidden score is finite, so that a page with nothing to see merges as nothing, and not as NaN.
MI_INLINE void hide_masked(const Queries& queries, int row, float* __restrict scores) {
  const uint8_t* __restrict mask = queries.masks[row];
  if (!mask) return;
  for (int i = 0, count = queries.visible[row]; i < count; ++i) scores[i] = mask[i] ? scores[i] : -1e30f;
}

void attend(const Queries& queries, const Page& page, float* partials) {
  const size_t stride = page.padded + kPartialExtra;
  const int positions = positions_seen(queries), rows = queries.rows;
  const uint8_t *values = page.data + 2 * kPage * page.dim, *next = page.next ? page.next : values;

  alignas(64) float scores[kRowBlock][kPage];
  for (int first = 0; first < positions; first += kPanel) {
    const size_t at = size_t(2) * first * page.dim;
    multiply_float_rows<Real::f16, true>(rows, {queries.values, size_t(page.padded), page.data + at, page.dim,
                                                &scores[0][first], kPage, false, values + at});
  }
  for (int r = 0; r < rows; ++r) {
    const int visible = queries.visible[r];
    float* summary = partials + r * stride + page.padded;
    hide_masked(queries, r, scores[r]);
    summary[0] = max(scores[r], visible);
    summary[1] = exp_sum(scores[r], summary[0], 1, visible, scores[r]);
    for (int i = visible; i < positions; ++i) scores[r][i] = 0;
  }
  for (int first = 0; first < page.padded; first += kPanel) {
    const size_t at = size_t(2) * first * kPage;
    multiply_float_rows<Real::f16, true>(
        rows, {&scores[0][0], kPage, values + at, positions, partials + first, stride, false, next + at});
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
