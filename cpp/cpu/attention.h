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
  // [count][position + count], zero where a token is not to see a position; or null.
  const uint8_t* mask = nullptr;
};

// Normalises and rotates the queries and keys, writes the keys and values into the pages, and attends causally.
// Without queries it only writes. Without keys and values, every query sees what the pages hold.
struct Attention {
  PageShape shape;
  int layer, query_heads;
  std::span<const Sequence> sequences;
  const float *queries = nullptr, *keys = nullptr, *values = nullptr;  // [tokens][heads][dim]
  float scale = 1;
  float* out = nullptr;                                    // [tokens][query_heads][dim]
  const float *query_gain = nullptr, *key_gain = nullptr;  // [dim] for an RMS norm of each head
  float eps = 0;
  const float* rotations = nullptr;  // For each token, dim / 2 cosines and then dim / 2 sines.
};

void run_attention(const Context& context, const Attention& attention);

}  // namespace mi::cpu
