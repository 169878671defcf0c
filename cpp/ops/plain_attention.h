#pragma once

// Attention in stock MLX.

#include "ops/attention.h"

namespace mi::ops {

// The placement's tokens, from [tokens, heads * dim] to [1, heads, tokens, dim]. The norm and the rope may be null.
mx::array prepare_heads(const Placement& placement, const mx::array& x, const Norm* norm, const Rope* rope);

// Keys and values are as those are. `layer` counts within the group.
void store_plainly(const Placement& placement, int layer, const mx::array& keys, const mx::array& values);
// The same for [tokens, heads * dim], which it prepares.
void store_heads(const Placement& placement, int layer, const mx::array& k, const mx::array& v, const Pattern& pattern);
std::pair<mx::array, mx::array> read_plainly(const Placement& placement, int layer, const Places& places);

// `heads` and the result are as for BatchAttention, with the placement's rows alone.
mx::array attend_plainly(const Backend& backend, const Placement& placement, int layer,
                         const std::vector<mx::array>& heads, const Pattern& pattern, const Selection* selection);

// Int32 [count, end - oldest]: how far each position from `oldest` on lies before each of the segment's tokens.
mx::array distances_from(const Segment& segment, int oldest);

}  // namespace mi::ops
