#include "cpu/trellis.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/block.h"

namespace mi::cpu {
namespace {

// The values suit normal weights of deviation 1, and few lie past kReach. A larger scale clips outliers less, and makes
// every other error larger. This weighs the two without running the search.
float choose_scale(const float* weights, const float* importance, int count, int bits) {
  constexpr float kReach = 2.8f;
  // Measured: the best scale for normal weights, and how fast their squared error grows with its square.
  constexpr double kLeast = 1.1, kGrowth = 0.5;
  double squares = 0, mass = 0;
  for (int i = 0; i < count; ++i) {
    squares += double(weights[i]) * weights[i];
    mass += importance[i];
  }
  const double noise = kGrowth * mass / (1 << 2 * bits);
  float best = float(kLeast * std::sqrt(squares / count));
  double least = INFINITY;
  for (float scale = best; scale > 0; scale *= 1.06f) {
    double error = noise * scale * scale;
    for (int i = 0; i < count; ++i) {
      const float clipped = std::max(std::abs(weights[i]) - kReach * scale, 0.0f);
      error += importance[i] * clipped * clipped;
    }
    if (!(error < least)) break;
    least = error;
    best = scale;
  }
  return best;
}

}  // namespace

void pack_trellis(const Rows& rows, uint8_t* panel) {
  std::memcpy(panel, rows.scales, 2 * rows.count);
  const size_t words = rows.inputs / 32 * rows.format.bits;
  for (size_t word = 0; word < words; ++word) {
    uint8_t* out = panel + 2 * kPanel + word * kStepBytes;
    for (int row = 0; row < rows.count; ++row) std::memcpy(out + 4 * row, rows.weights + 4 * (row * words + word), 4);
  }
}

void pack_transposed_trellis(const Rows& band, uint8_t* panels) {
  const size_t inputs = band.inputs, width = 4 * band.format.bits, share = 2 * inputs / kBandPanels;
  BandPlace place{};
  place.panel_bytes = PackedMatrix{kRing, band.inputs, band.format}.panel_bytes();
  for (; place.index < kBandPanels; ++place.index) {
    uint8_t* panel = panels + place.index * place.panel_bytes;
    std::memcpy(panel, &place, sizeof place);
    panel += sizeof place;
    // A ring holds its last weights first.
    const uint8_t* words = band.weights + (kBandPanels - 1 - place.index) * width;
    for (size_t k = 0; k < inputs; ++k) std::memcpy(panel + k * width, words + k * kBandPanels * width, width);
    std::memcpy(panel + inputs * width, band.scales + place.index * share, share);
  }
}

void quantize_trellis(const Kernels& kernels, const float* weights, const float* importance, int count, int bits,
                      uint8_t* rings, uint8_t* scale) {
  thread_local Block scratch;
  const float start = choose_scale(weights, importance, count, bits), inverse = start > 1e-30f ? 1 / start : 0;
  double products = 0, squares = 0;
  for (int first = 0; first < count; first += kRing, weights += kRing, importance += kRing, rings += kRing / 8 * bits) {
    float values[kRing];
    uint32_t ring[kRing / 8];
    for (int t = 0; t < kRing; ++t) values[t] = weights[t] * inverse;
    kernels.search_trellis(values, importance, bits, ring, scratch.reserve<float>(kSearchScratch));
    std::memcpy(rings, ring, kRing / 8 * bits);
    for (int t = 0; t < kRing; ++t) {
      products += double(importance[t]) * values[t] * weights[t];
      squares += double(importance[t]) * values[t] * values[t];
    }
  }
  // The best scale for the codes that were found. A NaN among the weights ends up in it.
  const float fitted = squares > 0 ? float(products / squares) : start;
  kernels.narrow(Real::f16, &fitted, 1, scale);
}

}  // namespace mi::cpu
