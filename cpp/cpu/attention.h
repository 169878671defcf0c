#pragma once

#include <span>
#include <vector>

#include "base/math.h"
#include "cpu/context.h"

namespace mi::cpu {

// 128 positions of a sequence's cache: for each layer, for each head, its keys and then its values, as in Page.
struct PageShape {
  int layers, heads, dim;

  int padded() const { return round_up(dim, kPanel); }
  size_t key_halves() const { return size_t(kPage) * dim; }
  size_t head_halves() const { return key_halves() + size_t(kPage) * padded(); }
  size_t offset(int layer, int head) const { return (size_t(layer) * heads + head) * head_halves(); }
  size_t bytes() const { return offset(layers, 0) * sizeof(uint16_t); }
};

// One sequence's new tokens: `count` rows of the batch from row `first`, at the positions from `position` on.
struct Sequence {
  int first, count, position;
  std::vector<uint16_t*> pages;
};

struct Attention {
  PageShape shape;
  int layer, query_heads;
  std::span<const Sequence> sequences;
  const float *queries, *keys, *values;  // [tokens][heads][dim]
  const float *query_gain, *key_gain;    // [dim] for an RMS norm of each head, or null
  float eps, scale;
  const float* rotations;  // For each token, dim / 2 cosines and then dim / 2 sines.
  float* out;              // [tokens][query_heads][dim]
};

// Normalises and rotates the queries and keys, writes the keys and values into the pages, and attends causally.
void run_attention(const Context& context, const Attention& attention);

}  // namespace mi::cpu
