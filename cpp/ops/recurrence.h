#pragma once

// Layers that carry a state from token to token, over a ragged batch. `state` is an index into the plan's `states`, and
// the result must be evaluated before the stores are used by another batch.

#include "cpu/recurrence.h"
#include "ops/attention.h"

namespace mi::ops {

struct ShortConvolution {
  // Float32 [taps, channels], the oldest first, and [channels].
  mx::array weights;
  std::optional<mx::array> bias;
  Activation activation;
  int state;
};

mx::array convolve(const Backend& backend, std::span<const Segment> segments, const ShortConvolution& layer,
                   const mx::array& x);

// The names are those of cpu::DeltaRule.
struct DeltaRule {
  cpu::DeltaShape shape;
  mx::array speed, step_bias;  // Float32.
  Norm norm;
  int state;
};

mx::array apply_delta_rule(const Backend& backend, std::span<const Segment> segments, const DeltaRule& rule,
                           const mx::array& qkv, const mx::array& steps, const mx::array& rates,
                           const mx::array& gates);

}  // namespace mi::ops
