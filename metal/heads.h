// A SIMD group normalises and rotates one head of one token, and writes keys and values to the cache, which is an
// input.

#include "metal/pages.h"

#define HEAD_OPERANDS                                                                                  \
  const device int *table, CACHE_OPERANDS, const device T *x0, const device T *x1, const device T *x2, \
      const device T *gains0, const device T *gains1, const device T *gains2, const device float *frequencies

enum { kQuery, kKey, kValue };

struct Head {
  int token, kind, index;
  const device T* x;
  const device T* gains;
};

#define HEAD(token, kind, index) (Head{token, kind, index, OF_PART(kind, x), OF_PART(kind, gains)})

#if BITS > 0
// As MLX quantizes: the end of the range that is further from zero is exact, and so is zero.
inline void fit_affine(const threadgroup float* group, thread float& scale, thread float& bias) {
  float least = group[0], most = group[0], nan_unless_finite = 0;
  for (int i = 0; i < GROUP; ++i) {
    least = min(least, group[i]);
    most = max(most, group[i]);
    nan_unless_finite += group[i] * 0;
  }
  const bool from_least = fabs(least) > fabs(most);
  const float step = max((most - least) / float((1 << BITS) - 1), 1e-7f) * (from_least ? 1.0f : -1.0f);
  const float edge = from_least ? least : most, zero = rint(edge / step);
  scale = (zero != 0 ? edge / zero : step) + nan_unless_finite;
  bias = zero != 0 ? edge : 0.0f;
}

inline void encode_eight(Side side, size_t row, int first, const threadgroup float* head) {
  const size_t at = row * DIM + first;
  const threadgroup float* group = head + first / GROUP * GROUP;
  const int bits = side.levels ? 3 : BITS;
  float scale = 0, bias = 0;
  if (side.levels) {
    for (int i = 0; i < GROUP; ++i) scale += group[i] * group[i];
    scale = sqrt(scale / float(GROUP));
  } else {
    fit_affine(group, scale, bias);
  }
  device uchar* bytes = (device uchar*)side.data + at / 8 * bits;
  uint pending = 0;
  for (int i = 0, held = 0; i < 8; ++i) {
    const float value = head[first + i];
    uint code = side.levels ? 0 : uint(rint(min(float((1 << BITS) - 1), max(0.0f, (value - bias) / scale))));
    for (int above = 1; side.levels && above < 8; ++above)
      code += value > (level(above - 1) + level(above)) / 2 * scale;
    pending |= code << held;
    held += bits;
    if (held >= 8) {
      *bytes++ = uchar(pending);
      pending >>= 8;
      held -= 8;
    }
  }
  if (first % GROUP) return;
  ((device Held*)side.scales)[at / GROUP] = Held(scale);
  if (!side.levels) ((device Held*)side.biases)[at / GROUP] = Held(bias);
}
#endif

// Leaves it in `to`.
inline void prepare(AttentionArguments a, Head head, const device int* table, const device float* frequencies, int lane,
                    threadgroup float* to) {
  const device T* x =
      head.x + (size_t(head.token) * (head.kind == kQuery ? a.query_heads : a.key_heads) + head.index) * DIM;
  const float position = float(table[3 * head.token]);
  float squares = 0;
  for (int i = lane; i < DIM; i += 32) {
    const float value = float(x[i]);
    to[i] = a.normed >> head.kind & 1 ? value * float(head.gains[i]) : value;
    squares += value * value;
  }
  const float shrink = a.normed >> head.kind & 1 ? rsqrt(lanes_sum(squares, 32) / float(DIM) + a.eps) : 1.0f;
  for (int i = lane; i < DIM; i += 32) to[i] *= TURBO && head.kind == kValue ? shrink * turbo_sign(i) : shrink;
  sync_lanes();
  for (int pair = lane; head.kind != kValue && pair < a.pairs; pair += 32) {
    const int i = a.interleaved ? 2 * pair : pair, j = a.interleaved ? i + 1 : i + a.pairs;
    const float angle = position * frequencies[pair], cosine = cos(angle) * a.rope_gain,
                sine = sin(angle) * a.rope_gain;
    const float first = to[i], second = to[j];
    to[i] = first * cosine - second * sine;
    to[j] = first * sine + second * cosine;
  }
  if (TURBO && head.kind == kValue) hadamard(to, lane);
  sync_lanes();
}

inline void write_head(AttentionArguments a, Head head, const device int* table, Side side, int lane,
                       const threadgroup float* from) {
  const size_t row = size_t(head.index) * a.capacity + table[3 * head.token + 1];
#if BITS == 0
  for (int i = lane; i < DIM; i += 32) ((device Held*)side.data)[row * DIM + i] = Held(from[i]);
#else
  for (int first = 8 * lane; first < DIM; first += 8 * 32) encode_eight(side, row, first, from);
#endif
}
