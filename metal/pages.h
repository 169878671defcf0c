// A layer's cache, as cpp/ops/kv_codec.cpp encodes it: arrays of [heads, capacity, width], whose floats are Held.
// Constants: DIM, BITS (0 for floats), GROUP, and TURBO for values that are rotated and rounded to eight levels.

#include "metal/numbers.h"

#define CACHE_OPERANDS                                                                                                \
  const device uchar *keys, const device Held *key_scales, const device Held *key_biases, const device uchar *values, \
      const device Held *value_scales, const device Held *value_biases

// The keys, or the values.
struct Side {
  const device uchar* data;
  const device Held* scales;
  const device Held* biases;
  bool levels;
};

#define KEYS (Side{keys, key_scales, key_biases, false})
#define VALUES (Side{values, value_scales, value_biases, TURBO != 0})

inline float level(int code) {
  const int size = code < 4 ? 3 - code : code - 4;
  const float value = size == 0 ? 0.2451f : size == 1 ? 0.7560f : size == 2 ? 1.3440f : 2.1520f;
  return code < 4 ? -value : value;
}

// Eight values from `first` on. A `row` counts the places of all the heads.
inline void read_eight(Side side, size_t row, int first, thread float* to) {
  const size_t at = row * DIM + first;
#if BITS == 0
  load_eight((const device Held*)side.data + at, to);
#else
  const float scale = float(side.scales[at / GROUP]);
  if (side.levels) {
    const device uchar* bytes = side.data + at / 8 * 3;
    const uint codes = uint(bytes[0]) | uint(bytes[1]) << 8 | uint(bytes[2]) << 16;
#pragma unroll
    for (int i = 0; i < 8; ++i) to[i] = level(codes >> (3 * i) & 7) * scale;
    return;
  }
  uint words[BITS / 4];
  load_words((const device uint*)side.data + at * BITS / 32, BITS / 4, words);
  const float bias = float(side.biases[at / GROUP]);
#pragma unroll
  for (int i = 0; i < 8; ++i)
    to[i] = fma(float(words[i * BITS / 32] >> (i * BITS % 32) & ((1 << BITS) - 1)), scale, bias);
#endif
}

// The rotation of turbo values is a change of these signs, and then this transform, which is its own inverse.
inline float turbo_sign(int i) {
  const int bit = (i + i / 64) % 64;
  return ((bit < 32 ? 0x7f4a7c15u : 0x9e3779b9u) >> (bit % 32) & 1) ? -1.0f : 1.0f;
}

// By one SIMD group.
inline void hadamard(threadgroup float* head, int lane) {
  for (int step = 1; step < (DIM & -DIM); step *= 2) {
    sync_lanes();
    for (int pair = lane; pair < DIM / 2; pair += 32) {
      const int i = pair / step * 2 * step + pair % step;
      const float first = head[i] * 0.70710678f, second = head[i + step] * 0.70710678f;
      head[i] = first + second;
      head[i + step] = first - second;
    }
  }
  sync_lanes();
}

inline int oldest_seen(AttentionArguments a, int position) { return a.window ? max(0, position - a.window + 1) : 0; }

inline int place_of(const device int* table, int token, int position) {
  return table[table[3 * token + 2] + position / kPagePositions] + position % kPagePositions;
}

inline float score_of(AttentionArguments a, float dot) {
  return a.cap != 0 ? soft_cap(dot * a.scale, a.cap) : dot * a.scale;
}
