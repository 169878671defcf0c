#pragma once

#include "ops/linear.h"

namespace mi::ops {

// scale * up(down(x))
struct LowRank {
  std::shared_ptr<const Matrix> down, up;
  float scale;
};

// What some rows of a batch add to one of several layers.
struct Change {
  LowRank weights;
  size_t layer;
  int first, count;
};

// The layers, with the changes as their addends for this input. `norm` may be null. A layer's changes are in the order
// of their rows.
std::vector<Linear> adapt(const Backend& backend, const mx::array& x, const Norm* norm, std::vector<Linear> layers,
                          std::vector<Change> changes);

}  // namespace mi::ops
