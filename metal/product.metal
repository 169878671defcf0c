// Products for a few rows, with any RMS norm before them and any bias, activation and residual after. A group takes
// eight rows of weights and TOKENS rows of output, and its threads share the depth. With experts, TOKENS is 1 and
// `visits` holds each visit's expert.

#include "metal/product.h"

// Each row of output has a sum for each row of weights, and then the sum of its input's squares.
enum { BAND = 8, SUMS = BAND + 1 };

inline void product(ProductArguments a, Place place, threadgroup float* shared, PRODUCT_OPERANDS) {
  const Band band = band_at(a, place.x, BAND);
  const int first = place.y * TOKENS, runs = a.depth / RUN;
  const Matrix low = MATRIX(band.part), high = MATRIX(part_of(band, BAND - 1));
  float sums[TOKENS][SUMS] = {};

  for (int step = place.index; step < a.summed * runs; step += place.threads) {
    const int at = step % runs, visit = first * a.summed + step / runs;
    const size_t base = a.expert_rows ? size_t(visits[visit]) * a.expert_rows : 0;
    const float share = a.weighted ? shares[visit] : 1.0f;
    Run weights[BAND];
#pragma unroll
    for (int row = BAND - 1; row >= 0; --row) {
      weights[row] = ACROSS_RINGS && row % 4 < 3
                         ? row_before(weights[(row + 1) % BAND])
                         : load_run(row < BAND / 2 ? low : high, base + row_of(band, row), runs, at);
    }

#pragma unroll
    for (int token = 0; token < TOKENS; ++token) {
      if (token > 0 && first + token >= a.rows) break;
      const device T* input = x + size_t((visit + token) / a.fan) * a.depth + at * RUN;
      float dots[BAND] = {}, total = 0, lifted = 0;
#pragma unroll
      for (int from = 0; from < RUN; from += 8) {
        float values[8], gain[8];
        load_eight(input + from, values);
        if (a.normed) {
          load_eight(gains + at * RUN + from, gain);
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            sums[token][BAND] = fma(values[i], values[i], sums[token][BAND]);
            values[i] *= gain[i];
          }
        }
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          if (CODING == kAffine) total += values[i];
          if (CODING == kAffine) lifted = fma(values[i], lift(from + i), lifted);
#pragma unroll
          for (int row = 0; row < BAND; ++row) dots[row] = fma(values[i], term(weights[row], from + i), dots[row]);
        }
      }
#pragma unroll
      for (int row = 0; row < BAND; ++row)
        sums[token][row] += share * (scale_of(weights[row]) * (dots[row] - lifted) + bias_of(weights[row]) * total);
    }
  }

#pragma unroll
  for (int i = 0; i < TOKENS * SUMS; ++i) {
    const float sum = lanes_sum(sums[i / SUMS][i % SUMS], 32);
    if (place.index % 32 == 0) shared[place.index / 32 * TOKENS * SUMS + i] = sum;
  }
  sync_group();

  const int token = place.index / BAND, row = place.index % BAND, column = band.first + row;
  if (token >= TOKENS || first + token >= a.rows || row >= band.width || column >= band.outputs) return;
  float value = 0, factor = 0, squares = 0;
  for (int simd = 0; simd < place.threads / 32; ++simd) {
    const threadgroup float* own = shared + (simd * TOKENS + token) * SUMS;
    value += own[row];
    factor += own[(row + BAND / 2) % BAND];
    squares += own[BAND];
  }
  const float shrink = a.normed ? rsqrt(squares / float(a.depth) + a.eps) : 1.0f;
  value *= shrink;
  factor *= shrink;
  add_biases(a, band, column, first * a.summed, visits, shares, OF_PART(band.part, bias), bias1, value, factor);
  const size_t at = size_t(first + token) * band.outputs + column;
  OF_PART(band.part, out)[at] = T(activate(a, value, factor) + (a.added ? float(residual[at]) : 0.0f));
}
