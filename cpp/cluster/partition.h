#pragma once

#include <span>

#include "cluster/spec.h"

namespace mi::cluster {

// Gives each rank one or more consecutive blocks, as nearly in proportion to its room as they allow, and within that
// room if there is any way. There are at least as many blocks as ranks.
std::vector<Range> partition(std::span<const double> blocks, std::span<const double> rooms);

}  // namespace mi::cluster
