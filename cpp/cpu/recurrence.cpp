#include "cpu/recurrence.h"

#include <algorithm>
#include <cmath>

#include "base/block.h"
#include "cpu/pool.h"

namespace mi::cpu {
namespace {

// Channels that one thread takes at a time.
constexpr int kChannelShare = 1024;

void convolve(const Kernels& kernels, const ShortConvolution& layer, const Passage& passage, int first, const float* x,
              float* out) {
  const ptrdiff_t stride = layer.channels;
  const int width = std::min(kChannelShare, layer.channels - first), kept = layer.taps - 1;
  static constexpr float zeros[kChannelShare] = {};
  const auto input = [&](int token) {
    if (token >= 0) return x + (passage.first + token) * stride + first;
    return passage.before ? passage.before + (kept + token) * stride + first : zeros;
  };
  for (int token = 0; token < passage.count; ++token) {
    float* __restrict sums = out + (passage.first + token) * stride + first;
    std::copy_n(layer.bias ? layer.bias + first : zeros, width, sums);
    for (int tap = 0; tap < layer.taps; ++tap) {
      const float *weights = layer.weights + tap * stride + first, *values = input(token - kept + tap);
      for (int i = 0; i < width; ++i) sums[i] += weights[i] * values[i];
    }
    kernels.activate(layer.activation, sums, nullptr, width, sums);
  }
  for (int i = 0; i < kept; ++i)
    std::copy_n(input(passage.count - kept + i), width, passage.after + i * stride + first);
}

void scale_to(const Kernels& kernels, float length, const float* x, int count, float* out) {
  const float scale = length / std::sqrt(kernels.sum_of_squares(x, nullptr, count) + kLengthEps);
  for (int i = 0; i < count; ++i) out[i] = x[i] * scale;
}

void run_head(const Kernels& kernels, const DeltaRule& rule, const Passage& passage, int head) {
  const auto [key_heads, value_heads, key_dim, value_dim, tiled] = rule.shape;
  const int key_head = tiled ? head % key_heads : head / (value_heads / key_heads);
  const size_t stride = 2 * key_dim + value_dim, count = passage.count, floats = rule.shape.head_floats();
  thread_local Block scratch;
  float *inputs = scratch.reserve<float>(count * (stride + 2)), *gates = inputs + count * stride;
  for (size_t i = 0; i < count; ++i) {
    const size_t token = passage.first + i;
    const float* row = rule.qkv + token * rule.shape.channels();
    float* own = inputs + i * stride;
    scale_to(kernels, 1 / std::sqrt(float(key_dim)), row + key_head * key_dim, key_dim, own);
    scale_to(kernels, 1, row + (key_heads + key_head) * key_dim, key_dim, own + key_dim);
    std::copy_n(row + 2 * key_heads * key_dim + head * value_dim, value_dim, own + 2 * key_dim);
    const float step = rule.steps[token * value_heads + head] + rule.step_bias[head];
    const float exponent = rule.speed[head] * (step > 20 ? step : std::log1p(std::exp(step)));
    // Before products with it turn denormal.
    gates[2 * i] = exponent < -60 ? 0 : std::exp(exponent);
    gates[2 * i + 1] = 1 / (1 + std::exp(-rule.rates[token * value_heads + head]));
  }

  float* after = passage.after + head * floats;
  if (!passage.before) std::fill_n(after, floats, 0.0f);
  const size_t out_stride = size_t(value_heads) * value_dim, at = passage.first * out_stride + head * value_dim;
  kernels.delta_rule({passage.count, key_dim, value_dim, inputs, inputs + key_dim, inputs + 2 * key_dim, stride, gates,
                      passage.before ? passage.before + head * floats : after, after, rule.out + at, out_stride});
  for (size_t i = 0; i < count; ++i) {
    float* out = rule.out + at + i * out_stride;
    kernels.rms_norm(out, rule.gain, rule.eps, value_dim, out);
    kernels.activate({Curve::silu}, rule.gates + at + i * out_stride, out, value_dim, out);
  }
}

}  // namespace

void run_convolution(const Context& context, const ShortConvolution& layer, std::span<const Passage> passages,
                     const float* x, float* out) {
  const int shares = ceil_div(layer.channels, kChannelShare);
  parallel_for(context.threads, int(passages.size()) * shares, [&](int job) {
    convolve(*context.kernels, layer, passages[job / shares], job % shares * kChannelShare, x, out);
  });
}

void run_delta_rule(const Context& context, const DeltaRule& rule, std::span<const Passage> passages) {
  const int count = int(passages.size());
  parallel_for(context.threads, count * rule.shape.value_heads,
               [&](int job) { run_head(*context.kernels, rule, passages[job % count], job / count); });
}

}  // namespace mi::cpu
