#pragma once

// Chooses a group's scale and bias. Spanning the smallest and largest weight, as MLX's own quantizer does, wastes
// levels on the tails. This tries several spans, refits each by least squares, and keeps the one with the least error.

#include "cpu/kernels/elementwise.h"

namespace mi::cpu {
namespace {

// A vector of outputs, each with its own line: weight = code * scale + bias.
class GroupFit {
 public:
  struct Line {
    Floats scale, bias;
  };

  GroupFit(const float* weights, const float* importance, Format format)
      : weights_(weights), importance_(importance), format_(format), top_(float((1 << format.bits) - 1)) {}

  Line search() const {
    Floats low = weight(0), high = low, mean{};
    float mass = 0;
    for (int k = 0; k < format_.group; ++k) {
      low = lesser(low, weight(k));
      high = greater(high, weight(k));
      mean = fma(weight(k), splat(importance_[k]), mean);
      mass += importance_[k];
    }
    mean /= mass;

    const Floats step = (high - low) / top_;
    Line best{step, low};
    Floats best_gain{};
    const auto consider = [&](Line start) {
      Floats gain;
      const Line line = refit(start, mean, mass, gain);
      const auto better = gain > best_gain;
      best = {better ? line.scale : best.scale, better ? line.bias : best.bias};
      best_gain = better ? gain : best_gain;
    };
    // At 8 bits the gain would be lost in float32's rounding, and there is little to win.
    if (format_.bits < 8) {
      // How far inside the extremes the first and last level start, in steps.
      constexpr float insets[] = {-0.15f, 0.2f, 0.55f};
      for (const float below : insets) {
        for (const float above : insets) consider({step * (1 - (below + above) / top_), fma(step, splat(below), low)});
      }
      consider(best);
      consider(best);
    }
    // A NaN among the weights must reach the logits, and not pass for a code.
    return {best.scale, best.bias + (mean - mean)};
  }

  Ints code(int k, Floats inverse, Floats bias) const {
    return round_to_ints(lesser(greater((weight(k) - bias) * inverse, Floats{}), splat(top_)));
  }

  static Floats inverse_of(Floats scale) { return scale > 1e-30f ? 1.0f / scale : Floats{}; }

 private:
  Floats weight(int k) const { return load<Floats>(weights_ + k * kPanel); }

  // The best line for the codes that `start` gives. `gain` is the part of the weights' variance that it explains.
  Line refit(Line start, Floats mean, float mass, Floats& gain) const {
    const Floats inverse = inverse_of(start.scale);
    Floats sum{}, squares{}, products{};
    for (int k = 0; k < format_.group; ++k) {
      const Floats centred = to_floats(code(k, inverse, start.bias)) - top_ / 2;
      const Floats weighted = centred * importance_[k];
      sum += weighted;
      squares = fma(weighted, centred, squares);
      products = fma(weighted, weight(k) - mean, products);
    }
    const Floats variance = squares - sum * sum / mass;
    const Floats scale = variance > 1e-4f * mass ? products / variance : Floats{};
    gain = scale * products;
    return {scale, mean - scale * (sum / mass + top_ / 2)};
  }

  const float *weights_, *importance_;
  Format format_;
  float top_;
};

void fit(const float* weights, const float* importance, Format format, uint32_t* steps, void* scales_and_biases) {
  const int width = bytes_of(format.real);
  for (int column = 0; column < kPanel; column += kLanes) {
    const GroupFit group(weights + column, importance, format);
    uint8_t* scale = static_cast<uint8_t*>(scales_and_biases) + column * width;
    uint8_t* bias = scale + kPanel * width;
    if (!format.uniform) {
      const GroupFit::Line line = group.search();
      store_real(format.real, scale, line.scale);
      store_real(format.real, bias, line.bias);
    }

    // The codes are chosen for the line as it was stored, after rounding.
    const Floats inverse = GroupFit::inverse_of(load_real(format.real, scale));
    const Floats stored_bias = load_real(format.real, bias);
    for (int k = 0; k < format.group; k += 4) {
      Words step{};
      MI_UNROLL for (int i = 0; i < 4; ++i) step |= (Words)group.code(k + i, inverse, stored_bias) << (8 * i);
      store(steps + k / 4 * kPanel + column, step);
    }
  }
}

}  // namespace
}  // namespace mi::cpu
