#pragma once

// One sequence's attention in stock MLX.

#include "ops/attention.h"

namespace mi::ops {

// Stores the segment's keys and values, [1, heads, count, dim], if there are any. Returns all that its tokens see.
std::pair<mx::array, mx::array> store_and_read(const Segment& segment, int layer, const std::vector<mx::array>& kv);

// The arguments are as for BatchAttention, with the segment's rows alone.
mx::array attend_plainly(const Backend& backend, const Segment& segment, int layer, const mx::array& q,
                         std::vector<mx::array> kv, const Pattern& pattern);

// Int32 [count, end - oldest]: how far each position from `oldest` on lies before each of the segment's tokens.
mx::array distances_from(const Segment& segment, int oldest);

}  // namespace mi::ops
