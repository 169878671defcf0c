#pragma once

#include <memory>

#include "base/json.h"
#include "ops/rope.h"

namespace mi::layers {

struct RopeStyle {
  // Whether the family obeys "partial_rotary_factor".
  bool partial = false;
  bool interleaved = false;
  // The context that was asked for, or 0.
  int context_length = 0;
};

struct RopeSetup {
  std::shared_ptr<const ops::Rope> rope;
  // The longest sequence that the model is made for.
  int max_positions;
  // Unless it is 0, the longest for which this rope holds.
  int usual_positions = 0;
  // What DeepSeek multiplies its scores by.
  float score_gain = 1;
};

ops::Rope plain_rope(double theta, int head_dim);

// From either spelling: "rope_theta" with "rope_scaling", or "rope_parameters". Throws UNSUPPORTED for an unknown type.
RopeSetup rope_from_config(const Json& config, int head_dim, RopeStyle style = {});
// From these settings, and from the config where they are silent.
RopeSetup rope_from(const Json& settings, const Json& config, int head_dim, RopeStyle style = {});

}  // namespace mi::layers
