#pragma once

#include "base/json.h"
#include "ops/attention.h"

namespace mi::layers {

struct RopeSetup {
  ops::Rope rope;
  // The longest sequence for which it holds.
  int max_positions;
};

ops::Rope plain_rope(double theta, int head_dim);

// From either spelling: "rope_theta" with "rope_scaling", or "rope_parameters". Throws UNSUPPORTED for an unknown type.
RopeSetup rope_from_config(const Json& config, int head_dim);

}  // namespace mi::layers
