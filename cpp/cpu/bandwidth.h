#pragma once

#include "cpu/context.h"

namespace mi::cpu {

// Larger than most processors' caches.
constexpr size_t kBandwidthProbeBytes = 128 << 20;

// Bytes a second of weights in this format that one row is multiplied by. It takes about a tenth of a second.
double measure_bandwidth(const Context& context, Format format);

}  // namespace mi::cpu
