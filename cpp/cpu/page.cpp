#include "cpu/page.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "cpu/matrix.h"

namespace mi::cpu {
namespace {

void change_signs(float* x, int dim) {
  constexpr uint64_t kSigns = 0x9e3779b97f4a7c15;
  for (int i = 0; i < dim; ++i) x[i] = (kSigns >> (i + i / 64) % 64 & 1) ? -x[i] : x[i];
}

// In blocks of the largest power of two that divides `dim`. It is its own inverse.
void hadamard(float* x, int dim) {
  const int block = dim & -dim;
  for (int half = 1; half < block; half *= 2) {
    for (float* pair = x; pair < x + dim; pair += 2 * half) {
      for (int i = 0; i < half; ++i) {
        const float a = pair[i], b = pair[half + i];
        pair[i] = a + b;
        pair[half + i] = a - b;
      }
    }
  }
  const float scale = 1 / std::sqrt(float(block));
  for (int i = 0; i < dim; ++i) x[i] *= scale;
}

// As MLX quantizes: the end of the range that is further from zero is exact, and so is zero.
void fit_affine(const float* x, int count, int bits, uint8_t* codes, float* terms) {
  float least = x[0], most = x[0], nan_unless_finite = 0;
  for (int i = 0; i < count; ++i) {
    least = std::min(least, x[i]);
    most = std::max(most, x[i]);
    nan_unless_finite += x[i] * 0;
  }
  const float last = float((1 << bits) - 1), step = std::max((most - least) / last, 1e-7f);
  const bool from_least = std::abs(least) > std::abs(most);
  const float edge = from_least ? least : most, zero = std::rint(edge / (from_least ? step : -step));
  const float scale = zero != 0 ? edge / zero : from_least ? step : -step, bias = zero != 0 ? edge : 0;
  // Adding 2^23 rounds to a whole number.
  for (int i = 0; i < count; ++i)
    codes[i] = uint8_t(std::min(last, std::max(0.0f, (x[i] - bias) / scale)) + 0x1p23f - 0x1p23f);
  terms[0] = scale + nan_unless_finite;
  terms[1] = bias;
}

void fit_levels(const Kernels& kernels, const float* x, int count, uint8_t* codes, float* terms) {
  const float scale = terms[0] = std::sqrt(kernels.sum_of_squares(x, nullptr, count) / float(count));
  std::fill_n(codes, count, 0);
  for (int level = 1; level < 8; ++level) {
    const float bound = (kLevels[level - 1] + kLevels[level]) / 2 * scale;
    for (int i = 0; i < count; ++i) codes[i] += x[i] > bound;
  }
}

// Stores the scales, and returns the codes.
void encode(const Kernels& kernels, const Panels& panels, const float* x, int dim, int slot, uint8_t* page,
            uint8_t* codes) {
  const int count = panels.levels ? 1 : 2;
  auto* scales = reinterpret_cast<uint16_t*>(page + panels.scales_at) + slot;
  for (int first = 0; first < dim; first += panels.group) {
    float terms[2];
    uint16_t halves[2];
    panels.levels ? fit_levels(kernels, x + first, panels.group, codes + first, terms)
                  : fit_affine(x + first, panels.group, panels.bits, codes + first, terms);
    kernels.narrow(Real::f16, terms, count, halves);
    for (int i = 0; i < count; ++i, scales += kPage) *scales = halves[i];
  }
}

void write_codes(const Kernels& kernels, const HeadLayout& layout, const float* key, float* value, int slot,
                 uint8_t* page) {
  const auto& [dim, padded, integers, keys, values, bytes] = layout;
  uint8_t codes[kMaxHeadDim];
  encode(kernels, keys, key, dim, slot, page, codes);
  auto* column = reinterpret_cast<uint32_t*>(page + slot / kPanel * keys.panel_bytes) + slot % kPanel;
  for (int d = 0; d < dim; column += kPanel) {
    uint32_t word = 0;
    for (int shift = 0; shift < 32; shift += keys.bits) word |= uint32_t(codes[d++]) << shift;
    *column = word;
  }

  if (values.levels) spread(value, dim);
  encode(kernels, values, value, dim, slot, page, codes);
  const int per_word = 32 / values.bits, shift = slot % per_word * values.bits;
  const uint32_t others = ~(((1u << values.bits) - 1) << shift);
  for (int d = 0; d < dim; d += kPanel) {
    auto* row =
        reinterpret_cast<uint32_t*>(page + values.at + d / kPanel * values.panel_bytes) + slot / per_word * kPanel;
    for (int i = 0; i < kPanel; ++i) row[i] = (row[i] & others) | uint32_t(codes[d + i]) << shift;
  }
}

template <class T>
void write_floats(const Kernels& kernels, const HeadLayout& layout, const float* key, const float* value, int slot,
                  uint8_t* page) {
  const Real real = layout.keys.real;
  T stored[kMaxHeadDim];
  kernels.narrow(real, key, layout.dim, stored);
  T* column = reinterpret_cast<T*>(page + slot / kPanel * layout.keys.panel_bytes) + slot % kPanel;
  for (int d = 0, dim = layout.dim; d < dim; ++d) column[d * kPanel] = stored[d];

  T* row = reinterpret_cast<T*>(page + layout.values.at) + slot * kPanel;
  for (int d = 0; d < layout.dim; d += kPanel) kernels.narrow(real, value + d, kPanel, row + d * kPage);
}

}  // namespace

HeadLayout PageShape::layout() const {
  const bool integers = encoding == PageEncoding::integer, turbo = encoding == PageEncoding::turbo;
  HeadLayout layout{
      dim, padded(), integers, {real, bits, group, false, 0, 0, 0}, {real, turbo ? 3 : bits, group, turbo, 0, 0, 0}, 0};
  if (integers) layout.bytes = 2 * kPage * padded() + sizeof(PageScales);
  if (integers) return layout;
  const auto take = [&](size_t bytes) { return (layout.bytes += bytes) - bytes; };
  const auto place = [&](Panels& panels, int count, int depth) {
    panels.panel_bytes = kPanel * (bits ? ceil_div(depth, 32 / panels.bits) * sizeof(uint32_t) : depth * size_of(real));
    panels.at = take(count * panels.panel_bytes);
    if (bits) panels.scales_at = take(dim / group * (panels.levels ? 1 : 2) * kPage * sizeof(uint16_t));
  };
  place(layout.keys, kPage / kPanel, dim);
  place(layout.values, padded() / kPanel, kPage);
  return layout;
}

void write_position(const Kernels& kernels, const HeadLayout& layout, const float* key, float* value, int slot,
                    uint8_t* page) {
  if (layout.integers) return kernels.store_codes(key, value, layout.padded, slot, page);
  if (layout.keys.bits) return write_codes(kernels, layout, key, value, slot, page);
  (layout.keys.real == Real::f32 ? write_floats<float> : write_floats<uint16_t>)(kernels, layout, key, value, slot,
                                                                                 page);
}

void read_key(const Kernels& kernels, const HeadLayout& layout, const uint8_t* page, int slot, float* key) {
  const int panel = slot / kPanel, column = slot % kPanel;
  if (!layout.integers) {
    return kernels.gather({page + panel * layout.keys.panel_bytes, layout.dim, {.real = layout.keys.real}}, column,
                          key);
  }
  const float scale = reinterpret_cast<const PageScales*>(page + 2 * kPage * layout.padded)->keys[slot];
  const uint8_t* codes = page + panel * kPanel * layout.padded + 4 * column;
  for (int d = 0; d < layout.dim; ++d) key[d] = float(codes[d / 4 * kStepBytes + d % 4] - 128) * scale;
}

void spread(float* x, int dim) {
  change_signs(x, dim);
  hadamard(x, dim);
}

void unspread(float* x, int dim) {
  hadamard(x, dim);
  change_signs(x, dim);
}

}  // namespace mi::cpu
