#pragma once

#include "layers/mlp.h"
#include "ops/mixture.h"

namespace mi::layers {

struct MixtureConfig {
  // The router's module, within the layer.
  std::string router_name;
  ops::Router router;
  // Of each expert. The router has a bias if they do.
  MlpConfig mlp;
  // The router's own norm of the stream, if it does not read what the experts do.
  std::optional<ops::Norm> router_norm = std::nullopt;
};

// Reads the counts of experts under these keys, and checks them.
cpu::Routing routing_of(const Json& config, const char* experts, const char* chosen);

// The experts that a router picks for each token. They may be stored in any family's way, or in mlx-lm's.
Feed mixture(const Site& site, const std::string& name, const Input& input, const MixtureConfig& config);

// first(x) + second(x)
Feed sum_of(Feed first, Feed second);

}  // namespace mi::layers
