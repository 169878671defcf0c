#pragma once

// The columns of a head's state do not affect one another. So a strip of them stays in the first-level cache for a
// whole chunk of tokens, and one pass over it decays and updates it, reads it with the query, and reads it with the
// next key. The usual chunked form needs as many operations, and its bits would depend on where the chunks end.

#include "cpu/kernels/tiling.h"

namespace mi::cpu {
namespace {

void delta_rule(const DeltaHead& head) {
  constexpr int kStrip = 2 * kLanes;
  const size_t depth = head.key_dim;
  for (int column = 0; column < head.value_dim; column += kStrip) {
    const float* from = head.before + column * depth;
    float* to = head.after + column * depth;
    Floats recalled[2] = {};
    for (size_t i = 0; i < depth; ++i) {
      MI_UNROLL for (int v = 0; v < 2; ++v) {
        prefetch(from + (depth + i) * kStrip + v * kLanes);
        recalled[v] = fma(splat(head.keys[i]), load<Floats>(from + i * kStrip + v * kLanes), recalled[v]);
      }
    }
    for (size_t token = 0; token < size_t(head.count); ++token, from = to) {
      const float *query = head.queries + token * head.stride, *key = head.keys + token * head.stride;
      const float* next_key = token + 1 < size_t(head.count) ? key + head.stride : key;
      const float decay = head.gates[2 * token], rate = head.gates[2 * token + 1];
      Floats change[2], out[2] = {};
      MI_UNROLL for (int v = 0; v < 2; ++v) {
        const int at = column + v * kLanes;
        change[v] =
            (load_some(head.values + token * head.stride + at, head.value_dim - at, 0) - recalled[v] * decay) * rate;
        recalled[v] = Floats{};
      }
      for (size_t i = 0; i < depth; ++i) {
        MI_UNROLL for (int v = 0; v < 2; ++v) {
          const Floats state = fma(splat(key[i]), change[v], load<Floats>(from + i * kStrip + v * kLanes) * decay);
          store(to + i * kStrip + v * kLanes, state);
          out[v] = fma(splat(query[i]), state, out[v]);
          recalled[v] = fma(splat(next_key[i]), state, recalled[v]);
        }
      }
      MI_UNROLL for (int v = 0; v < 2; ++v) {
        const int at = column + v * kLanes;
        store_some(head.out + token * head.out_stride + at, head.value_dim - at, out[v]);
      }
    }
  }
}

}  // namespace
}  // namespace mi::cpu
