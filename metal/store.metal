// Normalises and rotates a token's heads, encodes its keys and values, and writes them to the cache, which is an input.
// A group is one SIMD group, and takes one head: the queries', then the keys', then the values'.

#include "metal/pages.h"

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
    for (int above = 1; side.levels && above < 8; ++above) code += value > (level(above - 1) + level(above)) / 2 * scale;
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

inline void store(AttentionArguments a, Place place, threadgroup float* head, const device int* table, CACHE_OPERANDS,
                  const device T* x0, const device T* x1, const device T* x2, const device T* gains0,
                  const device T* gains1, const device T* gains2, const device float* frequencies, device T* queries) {
  const int token = place.y, past = place.x - a.query_heads;
  const int kind = past < 0 ? 0 : 1 + past / a.key_heads, index = past < 0 ? place.x : past % a.key_heads;
  const size_t start = (size_t(token) * (kind == 0 ? a.query_heads : a.key_heads) + index) * DIM;
  const device T* x = (kind == 0 ? x0 : kind == 1 ? x1 : x2) + start;
  const int position = table[3 * token];
  const size_t row = size_t(index) * a.capacity + table[3 * token + 1];

  float squares = 0;
  for (int i = place.index; i < DIM; i += 32) {
    head[i] = float(x[i]);
    squares += head[i] * head[i];
  }
  if (a.normed >> kind & 1) {
    const device T* gains = kind == 0 ? gains0 : kind == 1 ? gains1 : gains2;
    const float shrink = rsqrt(lanes_sum(squares, 32) / float(DIM) + a.eps);
    for (int i = place.index; i < DIM; i += 32) head[i] *= shrink * float(gains[i]);
  }
  sync_group();
  for (int pair = place.index; kind < 2 && pair < a.pairs; pair += 32) {
    const int i = a.interleaved ? 2 * pair : pair, j = a.interleaved ? i + 1 : i + a.pairs;
    const float angle = float(position) * frequencies[pair], first = head[i] * a.rope_gain, second = head[j] * a.rope_gain;
    head[i] = first * cos(angle) - second * sin(angle);
    head[j] = first * sin(angle) + second * cos(angle);
  }
  if (TURBO && kind == 2) {
    for (int i = place.index; i < DIM; i += 32) head[i] *= turbo_sign(i);
    hadamard(head, place);
  }
  sync_group();

  if (kind == 0) {
    for (int i = place.index; i < DIM; i += 32) queries[start + i] = T(head[i]);
    return;
  }
  const Side side = kind == 1 ? KEYS : VALUES;
#if BITS == 0
  for (int i = place.index; i < DIM; i += 32) ((device Held*)side.data)[row * DIM + i] = Held(head[i]);
#else
  for (int first = 8 * place.index; first < DIM; first += 8 * 32) encode_eight(side, row, first, head);
#endif
}
