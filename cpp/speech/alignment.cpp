#include "speech/alignment.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/float_matrix.h"

namespace mi::speech {
namespace {

constexpr int kMedianWidth = 7, kReach = kMedianWidth / 2;

// Each column to a mean of 0 and a deviation of 1.
void standardise(std::vector<float>& x, int rows, int columns) {
  std::vector<float> means(columns);
  // Doubles, since the squares of small probabilities underflow.
  std::vector<double> spreads(columns);
  const auto each = [&](auto visit) {
    for (size_t row = 0; row < size_t(rows); ++row) {
      for (int i = 0; i < columns; ++i) visit(x[row * columns + i], i);
    }
  };
  each([&](float value, int i) { means[i] += value / float(rows); });
  each([&](float& value, int i) {
    value -= means[i];
    spreads[i] += double(value) * value;
  });
  for (double& spread : spreads) spread = spread > 0 ? std::sqrt(rows / spread) : 0;
  each([&](float& value, int i) { value = float(value * spreads[i]); });
}

// Adds the running median of a row, which is mirrored at both ends.
void add_median(const float* row, int count, float* __restrict total) {
  std::vector<float> padded(count + 2 * kReach);
  for (int i = 0; i < int(padded.size()); ++i) padded[i] = row[count - 1 - std::abs(count - 1 - std::abs(i - kReach))];
  for (int i = 0; i < count; ++i) {
    float sorted[kMedianWidth];
#pragma GCC unroll 7
    for (int k = 0; k < kMedianWidth; ++k) sorted[k] = padded[i + k];
    // Sorting by exchanges at fixed places has no branches, so the loop around it is vectorised.
#pragma GCC unroll 7
    for (int pass = 0; pass < kMedianWidth; ++pass) {
#pragma GCC unroll 3
      for (int pair = 0; pair < kReach; ++pair) {
        const int k = 2 * pair + pass % 2;
        const float a = sorted[k], b = sorted[k + 1];
        sorted[k] = std::min(a, b);
        sorted[k + 1] = std::max(a, b);
      }
    }
    total[i] += sorted[kReach];
  }
}

}  // namespace

Aligner::Aligner(const cpu::Context& context, int tokens, int positions)
    : context_(context), tokens_(tokens), positions_(positions), affinity_(size_t(tokens) * positions) {}

void Aligner::add(const float* queries, int stride, const float* keys, int dim) {
  const cpu::Kernels& kernels = *context_.kernels;
  std::vector<float> weights(affinity_.size());
  cpu::FloatMatrix(kernels, keys, positions_, dim).apply(context_, queries, tokens_, stride, weights.data());
  for (float* row = weights.data(); row < weights.data() + weights.size(); row += positions_) {
    const float sum = kernels.exp_sum(row, kernels.max(row, positions_), 1 / std::sqrt(float(dim)), positions_, row);
    for (int i = 0; i < positions_; ++i) row[i] /= sum;
  }
  standardise(weights, tokens_, positions_);
  for (size_t at = 0; at < weights.size(); at += positions_) {
    if (positions_ > kReach) {
      add_median(&weights[at], positions_, &affinity_[at]);
    } else {
      for (int i = 0; i < positions_; ++i) affinity_[at + i] += weights[at + i];
    }
  }
}

std::vector<uint32_t> Aligner::starts(int first, int end) const {
  enum class From : uint8_t { both, token, position };
  constexpr float kNever = std::numeric_limits<float>::infinity();
  const int count = end - first;
  std::vector<From> trail(size_t(count) * positions_);
  // The costs of reaching the last token and this one. Index 0 is before the audio.
  std::vector<float> above(positions_ + 1, kNever), costs = above;
  above[0] = 0;
  for (size_t token = 0; token < size_t(count); ++token) {
    costs[0] = kNever;
    for (int i = 0; i < positions_; ++i) {
      const float both = above[i], up = above[i + 1], left = costs[i];
      const From from = both < up && both < left ? From::both : up < both && up < left ? From::token : From::position;
      trail[token * positions_ + i] = from;
      costs[i + 1] = (from == From::both    ? both
                      : from == From::token ? up
                                            : left) -
                     affinity_[(first + token) * positions_ + i];
    }
    above.swap(costs);
  }

  std::vector<uint32_t> starts(count);
  for (int token = count - 1, position = positions_ - 1; token >= 0 && position >= 0;) {
    starts[token] = position;
    const From from = trail[size_t(token) * positions_ + position];
    token -= from != From::position;
    position -= from != From::token;
  }
  return starts;
}

}  // namespace mi::speech
