#pragma once

#include <algorithm>
#include <span>

#include "cpu/context.h"

namespace mi::cpu {

// Which tokens of its own text a token sees.
struct Sight {
  bool causal = false;
  // How far, on either side. 0 is no limit.
  int reach = 0;

  int first(int position) const { return reach ? std::max(0, position - reach) : 0; }
  int end(int position, int length) const {
    return causal ? position + 1 : reach ? std::min(length, position + reach + 1) : length;
  }
};

// Attention within each of several whole texts, whose tokens are packed one after another. Nothing is kept.
struct TextAttention {
  int heads, kv_heads, dim;
  // Where each text starts, and then where the last one ends.
  std::span<const int> starts;
  const float *queries, *keys, *values;  // [tokens][heads][dim]
  float* out;
  float scale;
  Sight sight = {};
  const float *query_gain = nullptr, *key_gain = nullptr;  // [dim] for an RMS norm of each head
  float eps = 0;
  const float* rotations = nullptr;  // For each position, dim / 2 cosines and then dim / 2 sines.
  // [heads][2 * bias_reach + 1], added to a score by how far its key lies after its query.
  const float* bias = nullptr;
  int bias_reach = 0;
  // Queries, keys, values and weights are rounded to 8 bits.
  bool in_integers = false;
};

void run_text_attention(const Context& context, const TextAttention& attention);

}  // namespace mi::cpu
