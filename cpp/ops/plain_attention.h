#pragma once

// Attention in stock MLX.

#include "ops/attention.h"

namespace mi::ops {

// The stretch's tokens, from [tokens, heads * dim] to [1, heads, tokens, dim]. The norm and the rope may be null.
mx::array prepare_heads(const Stretch& stretch, const mx::array& x, int dim, const Norm* norm, const Rope* rope);

// One layer of a stretch's caches.
struct PlainLayer {
  const Stretch& stretch;
  // They make up the stretch.
  std::span<const Placement> placements;
  // Within the group.
  int index;

  const KvShape& shape() const { return placements[0].shape(); }
  // Evaluating these completes any storing.
  std::vector<mx::array> arrays() const;

  // Keys and values are as `prepare_heads` gives them.
  void store(const mx::array& keys, const mx::array& values) const;
  // The same for [tokens, heads * dim], which it prepares.
  void store(const mx::array& k, const mx::array& v, const Pattern& pattern) const;
  // Keys and values, shaped as by Arena::read.
  std::pair<mx::array, mx::array> read(const Placement& placement, const Places& places, int sequences = 1) const;

  // `heads` and the result are as for BatchAttention, with the stretch's rows alone.
  mx::array attend(const Backend& backend, const std::vector<mx::array>& heads, const Pattern& pattern,
                   const Selection* selection) const;
};

// Int32 [count, end - oldest]: how far each position from `oldest` on lies before each of the segment's tokens.
mx::array distances_from(const Segment& segment, int oldest);

}  // namespace mi::ops
