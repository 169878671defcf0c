#pragma once

#include <span>

#include "base/math.h"
#include "cpu/context.h"

namespace mi::cpu {

// One sequence's `count` rows of the batch from row `first`, and a layer's state on either side of them.
struct Passage {
  int first, count;
  const float* before;  // Null at the start of a sequence.
  float* after;
};

// A causal convolution of each channel on its own. Its state is the last `taps - 1` inputs.
struct ShortConvolution {
  int channels, taps;
  const float* weights;  // [taps][channels], the oldest first
  const float* bias;     // Or null.
  Activation activation;
};

void run_convolution(const Context& context, const ShortConvolution& layer, std::span<const Passage> passages,
                     const float* x, float* out);

struct DeltaShape {
  int key_heads, value_heads, key_dim, value_dim;
  // Value heads take the key heads in turn, or else neighbours share one.
  bool tiled = false;

  int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
  size_t head_floats() const { return size_t(key_dim) * round_up(value_dim, kPanel); }
};

// Gated DeltaNet, from its convolution's output to the input of its last projection.
struct DeltaRule {
  DeltaShape shape;
  const float* qkv;                // [tokens][channels]
  const float *steps, *rates;      // [tokens][value_heads], before their softplus and their sigmoid
  const float* gates;              // [tokens][value_heads][value_dim]
  const float *speed, *step_bias;  // [value_heads]. The state decays by exp(speed * softplus(step + step_bias)).
  const float* gain;               // [value_dim], for an RMS norm of each head
  float eps;
  float* out;  // As `gates`.
};

// Added to the squared length of a query or key before it is scaled to 1.
constexpr float kLengthEps = 1e-6f;

void run_delta_rule(const Context& context, const DeltaRule& rule, std::span<const Passage> passages);

}  // namespace mi::cpu
