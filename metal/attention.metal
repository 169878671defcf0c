// Attention for tokens of any sequences. A group takes one split of one token's positions, for SHARE query heads that
// have the same keys. A team of LANES threads takes a few positions at a time, and keeps a running softmax of its own.
//
// If it `stores`, each sequence has one token. Every group that will read that token's key and value then writes them.

#include "metal/heads.h"

enum {
  LANES = DIM <= 32 ? 4
  : DIM <= 64       ? 8
  : DIM <= 128      ? 16
                    : 32,
  TEAMS = 32 / LANES,
  PIECES = (DIM + 8 * LANES - 1) / (8 * LANES),
  AT_ONCE = PIECES == 1 ? 4 : 2,
  // A part of a softmax is its weighted values, its highest score and the sum of its weights.
  PART = DIM + 2
};

inline void attention(AttentionArguments a, Place place, threadgroup float* shared, HEAD_OPERANDS,
                      const device T* sinks, device T* out, device float* parts) {
  const int token = place.z, head = place.y * SHARE, simd = place.index / 32, simds = place.threads / 32;
  const int team = place.index % 32 / LANES, lane = place.index % LANES;
  const int end = table[3 * token] + 1, oldest = oldest_seen(a, end - 1);
  const int length = (end - oldest + a.splits - 1) / a.splits, from = oldest + place.x * length,
            to = min(from + length, end);
  const int key_head = head / (a.query_heads / a.key_heads);
  const size_t rows = size_t(key_head) * a.capacity;
  const size_t first_head = size_t(token) * a.query_heads + head;

  // The keys and the values of the first four pages.
  const int ahead = max(from, (from / kPagePositions + place.index / 2) * kPagePositions);
  if (BITS == 0 && place.index < 8 && ahead < to && head % (a.query_heads / a.key_heads) == 0) {
    const int count = min(to - ahead, kPagePositions - ahead % kPagePositions), size = DIM * int(sizeof(Held));
    fetch_ahead((place.index % 2 ? values : keys) + (rows + place_of(table, token, ahead)) * size, count * size);
  }
  await_inputs();

  if (simd < SHARE || (simd < SHARE + 2 && a.stores && from < end && to == end)) {
    const int kind = simd < SHARE ? kQuery : kKey + simd - SHARE;
    const Head own = HEAD(token, kind, simd < SHARE ? head + simd : key_head);
    prepare(a, own, table, frequencies, place.index % 32, shared + simd * DIM);
    if (kind != kQuery) write_head(a, own, table, kind == kKey ? KEYS : VALUES, place.index % 32, shared + simd * DIM);
  }
  threadgroup_barrier(mem_flags::mem_threadgroup | mem_flags::mem_device);

  float query[SHARE][PIECES][8] = {}, mixed[SHARE][PIECES][8] = {}, top[SHARE], total[SHARE];
#pragma unroll
  for (int h = 0; h < SHARE; ++h) {
    const bool sinks_here = a.has_sinks && place.x == 0 && place.index < LANES;
    top[h] = sinks_here ? float(sinks[head + h]) : LOWEST;
    total[h] = sinks_here ? 1.0f : 0.0f;
#pragma unroll
    for (int i = 0; i < 8 * PIECES; ++i) {
      const int at = 8 * (i / 8 * LANES + lane) + i % 8;
      if (at < DIM) query[h][i / 8][i % 8] = shared[h * DIM + at];
    }
  }
  sync_group();

  for (int base = from + simd * TEAMS * AT_ONCE; base < to; base += simds * TEAMS * AT_ONCE) {
    float key[AT_ONCE][PIECES][8], value[AT_ONCE][PIECES][8];
#pragma unroll
    for (int n = 0; n < AT_ONCE * PIECES; ++n) {
      const size_t row = rows + place_of(table, token, min(base + n / PIECES * TEAMS + team, to - 1));
      const int first = min(8 * (n % PIECES * LANES + lane), DIM - 8);
      read_eight(KEYS, row, first, key[n / PIECES][n % PIECES]);
      read_eight(VALUES, row, first, value[n / PIECES][n % PIECES]);
    }
#pragma unroll
    for (int h = 0; h < SHARE; ++h) {
      float scores[AT_ONCE], highest = top[h];
#pragma unroll
      for (int n = 0; n < AT_ONCE; ++n) {
        float dot = 0;
#pragma unroll
        for (int i = 0; i < 8 * PIECES; ++i) dot = fma(query[h][i / 8][i % 8], key[n][i / 8][i % 8], dot);
        scores[n] = score_of(a, lanes_sum(dot, LANES));
        highest = max(highest, scores[n]);
      }
      const float fade = exp(top[h] - highest);
      top[h] = highest;
      total[h] *= fade;
#pragma unroll
      for (int i = 0; i < 8 * PIECES; ++i) mixed[h][i / 8][i % 8] *= fade;
#pragma unroll
      for (int n = 0; n < AT_ONCE; ++n) {
        const float weight = base + n * TEAMS + team < to ? exp(scores[n] - highest) : 0.0f;
        total[h] += weight;
#pragma unroll
        for (int i = 0; i < 8 * PIECES; ++i)
          mixed[h][i / 8][i % 8] = fma(weight, value[n][i / 8][i % 8], mixed[h][i / 8][i % 8]);
      }
    }
  }

#pragma unroll
  for (int h = 0; h < SHARE; ++h) {
    const float highest = lanes_max(top[h], 32), fade = exp(top[h] - highest);
    threadgroup float* part = shared + (simd * SHARE + h) * PART;
#pragma unroll
    for (int i = 0; i < 8 * PIECES; ++i) {
      float sum = mixed[h][i / 8][i % 8] * fade;
#pragma unroll
      for (int step = LANES; step < 32; step *= 2) sum += simd_shuffle_xor(sum, step);
      const int at = 8 * (i / 8 * LANES + lane) + i % 8;
      if (team == 0 && at < DIM) part[at] = sum;
    }
    const float sum = lanes_sum(total[h] * fade, 32) / float(LANES);
    if (place.index % 32 == 0) {
      part[DIM] = highest;
      part[DIM + 1] = sum;
    }
  }
  sync_group();

  for (int n = place.index; n < SHARE * DIM; n += place.threads) {
    const int h = n / DIM, i = n % DIM;
    float highest = LOWEST, sum = 0, weights = 0;
    for (int s = 0; s < simds; ++s) highest = max(highest, shared[(s * SHARE + h) * PART + DIM]);
    for (int s = 0; s < simds; ++s) {
      const threadgroup float* part = shared + (s * SHARE + h) * PART;
      const float fade = exp(part[DIM] - highest);
      sum += part[i] * fade;
      weights += part[DIM + 1] * fade;
    }
    if (!a.partial) {
      out[(first_head + h) * DIM + i] = T(sum / weights);
      continue;
    }
    device float* part = parts + ((first_head + h) * a.splits + place.x) * PART;
    part[i] = sum;
    if (i < 2) part[DIM + i] = i == 0 ? highest : weights;
  }
}
