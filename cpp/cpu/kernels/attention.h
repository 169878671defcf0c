#pragma once

// Each page is attended on its own and the pages are merged in order. Pages start at fixed positions, so a query's
// result does not depend on which other queries run with it, nor on which thread takes which page.

#include "cpu/kernels/float_product.h"

namespace mi::cpu {
namespace {

void attend(const float* queries, const int* visible, int rows, const Page& page, float* partials) {
  const size_t stride = page.padded + kPartialExtra;
  const auto bytes = [](const uint16_t* halves) { return reinterpret_cast<const uint8_t*>(halves); };
  int positions = 0;
  for (int r = 0; r < rows; ++r) positions = greater(positions, visible[r]);

  alignas(64) float scores[kRowBlock][kPage];
  for (int first = 0; first < positions; first += kPanel) {
    const size_t at = size_t(first) * page.dim;
    multiply_float_rows<Real::f16, true>(rows, {queries, size_t(page.dim), bytes(page.keys + at), page.dim,
                                                &scores[0][first], kPage, false, page.values + at});
  }
  for (int r = 0; r < rows; ++r) {
    float* summary = partials + r * stride + page.padded;
    summary[0] = max(scores[r], visible[r]);
    summary[1] = exp_sum(scores[r], summary[0], 1, visible[r], scores[r]);
    for (int i = visible[r]; i < positions; ++i) scores[r][i] = 0;
  }
  for (int first = 0; first < page.padded; first += kPanel) {
    const size_t at = size_t(first) * kPage;
    multiply_float_rows<Real::f16, true>(rows, {&scores[0][0], kPage, bytes(page.values + at), positions,
                                                partials + first, stride, false, page.next + at});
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
