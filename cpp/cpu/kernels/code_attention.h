#pragma once

// Attention over a page of integers, with both of its products in integers. A value's scale is folded into its
// position's weight, as a logarithm added to the score, and the weights are then rounded to 7 bits of the page's
// largest.

#include "cpu/kernels/attention.h"
#include "cpu/kernels/code_product.h"

namespace mi::cpu {
namespace {

constexpr float kLog2E = 1.44269504f;

// `count` is a multiple of 32. Returns the scale, which is NaN if any value is not finite.
template <bool Paired>
MI_INLINE float round_head(const float* x, int count, uint8_t* codes, Ints& sums) {
  Ints largest{};
  for (int i = 0; i < count; i += kLanes) largest = greater(largest, magnitudes<Paired>(load<Floats>(x + i)));
  const float top = greater(1e-12f, ((Floats)splat(max_of(largest)))[0]);
  for (int i = 0; i < count; i += kRun) {
    Ints rounded[greater(4, kRun / kLanes)] = {};
    MI_UNROLL for (int v = 0; v < kRun / kLanes; ++v) {
      rounded[v] = round_to_ints(load<Floats>(x + i + v * kLanes) * (127 / top));
      sums = (Ints)((Words)sums + (Words)rounded[v]);
    }
    uint8_t bytes[sizeof rounded / 4];
    MI_UNROLL for (int v = 0; v < kRun / kLanes; v += 4) store(bytes + v * kLanes, to_bytes(rounded + v));
    __builtin_memcpy(codes + i, bytes, kRun);
  }
  return top < kInfinity ? top / 127 : top - top;
}

void encode_query(float* query, int padded) {
  auto* codes = reinterpret_cast<uint8_t*>(query);
  Ints sums{};
  const float scale = round_head<Dot<false>::kPaired>(query, padded, codes, sums);
  store(codes + padded,
        SpanInfo{scale * kLog2E, 0, Dot<false>::start(int32_t(kCentre<false> * sum_of((Words)sums)), 0), 0});
}

void store_codes(const float* key, const float* value, int padded, int slot, uint8_t* page) {
  uint8_t codes[kMaxHeadDim];
  Ints sums{};
  auto* scales = reinterpret_cast<PageScales*>(page + 2 * kPage * padded);
  scales->keys[slot] = round_head<false>(key, padded, codes, sums);
  uint8_t* column = page + slot / kPanel * kPanel * padded + slot % kPanel * 4;
  for (int d = 0; d < padded; d += 4) store(column + d * kPanel, load<uint32_t>(codes + d) ^ 0x80808080);

  const float scale = round_head<false>(value, padded, codes, sums);
  scales->log2_values[slot] = __builtin_log2f(scale);
  scales->inverse_values[slot] = 1 / scale;
  uint8_t* row = page + kPage * padded + slot / 4 * kStepBytes + slot % 4;
  for (int d = 0; d < padded; d += kPanel) {
    MI_UNROLL for (int i = 0; i < kPanel; ++i) row[d * kPage + 4 * i] = codes[d + i];
  }
}

// 127 * 2^x for x of at most 0, within 0.01%.
MI_INLINE Floats weight_of(Floats x) {
  const Floats capped = greater(splat(-100.0f), x), shifted = capped + 12582912.0f;
  const Floats r = capped - (shifted - 12582912.0f);
  const Floats series = fma(fma(fma(splat(7.0068f), r, splat(30.8116f)), r, splat(88.0441f)), r, splat(126.9909f));
  return (Floats)((Words)series + ((Words)shifted << 23));
}

template <int Rows>
MI_INLINE void score_codes(const Queries& queries, const Page& page, int positions, float (*scores)[kPage]) {
  using D = Dot<false>;
  constexpr int Vectors = vectors_for(Rows, D::kVectors);
  const size_t padded = page.layout->padded, stride = padded * sizeof(float);
  const auto* rows = reinterpret_cast<const uint8_t*>(queries.values);
  const auto* scales = reinterpret_cast<const PageScales*>(page.data + 2 * kPage * padded);
  const auto info = [&](int r) { return reinterpret_cast<const SpanInfo*>(rows + r * stride + padded); };
  for (int first = 0; first < positions; first += Vectors * kLanes) {
    Ints sums[Rows][Vectors];
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = splat(info(r)->start);
    }
    const uint8_t* keys = page.data + first / kPanel * kPanel * padded + first % kPanel * 4;
    const uint8_t* values = rows;
    do {
      MI_UNROLL for (int step = 0; step < 4; ++step, keys += kStepBytes, values += 4) {
        decltype(D::prepare(Words{})) w[Vectors];
        MI_UNROLL for (int v = 0; v < Vectors; ++v) w[v] = D::prepare(load<Words>(keys + v * sizeof(Words)));
        MI_UNROLL for (int r = 0; r < Rows; ++r) {
          const Ints x = splat(load<int32_t>(values + r * stride));
          MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = D::add(sums[r][v], w[v], x);
        }
        forget_memory();
      }
    } while (values < rows + padded);
    if (page.next) {
      for (size_t at = 0; at < Vectors * kLanes * padded; at += 64) prefetch(page.next + first * padded + at);
    }
    MI_UNROLL for (int v = 0; v < Vectors; ++v) {
      const int at = first + v * kLanes;
      const Floats scale = load<Floats>(scales->keys + at), offset = load<Floats>(scales->log2_values + at);
      MI_UNROLL for (int r = 0; r < Rows; ++r) {
        store(scores[r] + at, fma(to_floats(D::finish(sums[r][v])), scale * info(r)->scale, offset));
      }
      forget_memory();
    }
  }
}

template <int Rows>
MI_INLINE void mix_codes(const uint8_t (*weights)[kPage], const Page& page, int positions, float* partials) {
  constexpr int Vectors = vectors_for(Rows, Dot<false>::kVectors);
  const size_t padded = page.layout->padded;
  for (size_t first = 0; first < padded; first += Vectors * kLanes) {
    Ints sums[Rows][Vectors] = {};
    const uint8_t* values = page.data + (padded + first / kPanel * kPanel) * kPage + first % kPanel * 4;
    int position = 0;
    do {
      MI_UNROLL for (int step = 0; step < 4; ++step, values += kStepBytes, position += 4) {
        Ints w[Vectors];
        MI_UNROLL for (int v = 0; v < Vectors; ++v) w[v] = load<Ints>(values + v * sizeof(Ints));
        MI_UNROLL for (int r = 0; r < Rows; ++r) {
          const auto x = (Words)splat(load<int32_t>(weights[r] + position));
          MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = add_products(sums[r][v], x, w[v]);
        }
        forget_memory();
      }
    } while (position < positions);
    if (page.next) {
      for (size_t at = 0; at < Vectors * kLanes * kPage; at += 64) prefetch(page.next + (padded + first) * kPage + at);
    }
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      MI_UNROLL for (int v = 0; v < Vectors; ++v) {
        store(partials + r * (padded + kPartialExtra) + first + v * kLanes, to_floats(sums[r][v]));
      }
    }
  }
}

template <int Rows>
__attribute__((noinline)) MI_SEPARATE_VARIABLES void attend_code_rows(const Queries& queries, const Page& page,
                                                                      float* partials) {
  const int positions = positions_seen(queries), whole = (positions + 4 * kLanes - 1) / (4 * kLanes) * (4 * kLanes);
  alignas(64) float scores[Rows][kPage];
  score_codes<Rows>(queries, page, positions, scores);

  // The rows go through each stage together, so that one's chain of dependent steps overlaps the others'.
  float tops[Rows];
  for (int r = 0; r < Rows; ++r) {
    hide_masked(queries, r, kLog2E, scores[r]);
    for (int i = queries.visible[r]; i < whole; ++i) scores[r][i] = -kInfinity;
    // Finite, for a row that sees nothing of the page.
    Floats top[2] = {splat(-1e30f), splat(-1e30f)};
    for (int i = 0; i < whole; i += 4 * kLanes) {
      MI_UNROLL for (int v = 0; v < 4; ++v) top[v % 2] = greater(load<Floats>(scores[r] + i + v * kLanes), top[v % 2]);
    }
    tops[r] = max_of(greater(top[0], top[1]));
  }
  const auto* scales = reinterpret_cast<const PageScales*>(page.data + 2 * kPage * page.layout->padded);
  if (page.next) {
    for (size_t at = 0; at < sizeof *scales; at += 64) prefetch(page.next + 2 * kPage * page.layout->padded + at);
  }
  alignas(64) uint8_t weights[Rows][kPage];
  _Pragma("GCC unroll 1") for (int r = 0; r < Rows; ++r) {
    Floats sum{};
    _Pragma("GCC unroll 1") for (int i = 0; i < whole; i += 4 * kLanes) {
      Ints rounded[4];
      MI_UNROLL for (int v = 0; v < 4; ++v) {
        const Floats weight = weight_of(load<Floats>(scores[r] + i + v * kLanes) - tops[r]);
        sum = fma(weight, load<Floats>(scales->inverse_values + i + v * kLanes), sum);
        rounded[v] = round_to_ints(weight);
      }
      store(weights[r] + i, to_bytes(rounded));
    }
    float* summary = partials + r * (page.layout->padded + kPartialExtra) + page.layout->padded;
    summary[0] = tops[r] * (1 / kLog2E);
    summary[1] = sum_of(sum);
  }
  mix_codes<Rows>(weights, page, positions, partials);
}

void attend_codes(const Queries& queries, const Page& page, float* partials) {
  with_rows(queries.rows, [&](auto n) { attend_code_rows<n.value>(queries, page, partials); });
}

}  // namespace
}  // namespace mi::cpu
