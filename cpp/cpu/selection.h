#pragma once

#include "cpu/attention.h"

namespace mi::cpu {

// For each of a sequence's new tokens, the `count` positions with the highest sum of weight * relu(query . key).
struct Selection {
  // It gives the layer, which has one head of floats, and the rotation.
  const Attention& pages;
  const Sequence& sequence;
  int heads;
  const float *queries, *weights;  // [tokens][heads][dim] and [tokens][heads], of the whole batch
  int count;
  uint8_t* mask;  // As in Attention.
};

void select_positions(const Context& context, const Selection& selection);

}  // namespace mi::cpu
