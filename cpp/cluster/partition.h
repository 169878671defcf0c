#pragma once

#include <span>

#include "cluster/spec.h"

namespace mi::cluster {

// In bytes.
struct Load {
  double weights = 0, cache = 0;
};

// Gives each rank one or more consecutive blocks: such that they and their caches fit its room, if there is any way,
// and then with weights as nearly in proportion to the rooms as can be. There are at least as many blocks as ranks.
std::vector<Range> partition(std::span<const Load> blocks, std::span<const double> rooms);

}  // namespace mi::cluster
