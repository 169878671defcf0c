#pragma once

#include <span>
#include <vector>

#include "cpu/context.h"
#include "cpu/page.h"

namespace mi::cpu {

// One sequence's new tokens: `count` rows of the batch from row `first`, after the `position` that its pages hold.
struct Sequence {
  int first, count, position;
  // Null for those that a window has left behind.
  std::vector<uint8_t*> pages;
  // As in ops::Segment.
  bool both_ways = false;
  // Its mask hides other branches of a tree. If the tree lies in one page, a token's result then has the same bits as
  // if they were not there.
  bool branches = false;
  // As in ops::Segment. They never fall.
  std::vector<int> horizons = {};
};

// Of the first `2 * pairs` values of a head.
struct Rotation {
  const float* angles = nullptr;  // For each token, its cosines and then its sines; or null.
  int pairs = 0;
  bool interleaved = false;

  // Interleaved pairs come out in two halves, like the others. No product of a query and a key shows that.
  void apply(const Kernels& kernels, size_t token, float* head) const;
};

// Normalises and rotates the queries and keys, writes the keys and values into the pages, and attends causally.
// Without queries it only writes. Without keys and values, every query sees all that the pages hold, unless it is
// `causal`.
struct Attention {
  PageShape shape;
  int layer, query_heads;
  std::span<const Sequence> sequences;
  const float *queries = nullptr, *keys = nullptr, *values = nullptr;  // [tokens][heads][dim]
  float scale = 1;
  float* out = nullptr;                                                           // [tokens][query_heads][dim]
  const float *query_gain = nullptr, *key_gain = nullptr, *value_gain = nullptr;  // [dim] for an RMS norm of each head
  float eps = 0;
  Rotation rotation = {};
  bool causal = false;
  float cap = 0;
  const float* sinks = nullptr;  // [query_heads]
  // Null, or for each sequence: null, or [count][position + count], zero where a token is not to see a position.
  const uint8_t* const* masks = nullptr;
};

void run_attention(const Context& context, const Attention& attention);

}  // namespace mi::cpu
