#pragma once

#include "layers/layer.h"

namespace mi::layers {

struct MlpNames {
  // Without a gate, the activation follows `up`.
  const char *gate = "gate_proj", *up = "up_proj", *down = "down_proj";
};

struct MlpConfig {
  int inner;
  ops::Activation activation = {ops::Curve::silu};
  bool bias = false;
  MlpNames names = {};
};

// down(activation(gate(x)) * up(x)). The module may hold the first two as one "gate_up_proj".
Feed mlp(const Site& site, const std::string& name, const Input& input, const MlpConfig& config);

// By transformers' name for it under this key. Throws UNSUPPORTED.
ops::Activation activation_of(const Json& config, const char* key);

}  // namespace mi::layers
