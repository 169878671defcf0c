#pragma once

// What the ranks tell each other while they load. Each call waits for all of them.

#include <span>

#include "cluster/spec.h"
#include "weights/loader.h"

namespace mi::cluster {

// Each rank's numbers, of which all have as many.
std::vector<std::vector<size_t>> exchange_sizes(std::span<const size_t> own);

// Throws, naming a rank that differs from rank 0, unless all have one checkpoint and compute alike. A rank is to read
// only its share, so this compares the config, every tensor's header, and samples of every tensor.
void require_alike(const Spec& spec, const Folder& folder, const weights::Loader& loader);

}  // namespace mi::cluster
