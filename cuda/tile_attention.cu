// Attention for prompts, on tensor cores, over a cache of T. The grid's z is a sequence, and its y a head of keys. The
// rows of those are each token's query heads in turn. A block takes 64 rows, and each of its four warps 16.

#include "cuda/instructions.h"
#include "metal/pages.h"

// Positions at a time, and the pieces of eight values in a row of shared memory, padded against bank conflicts.
enum { CHUNK = DIM > 128 ? 32 : 64, KEY_PIECES = DIM / 8 | 4, VALUE_PIECES = DIM / 8 + 1 };

inline void tile_attention(AttentionArguments a, Place place, float* shared, const int* table, CACHE_OPERANDS,
                           const T* queries, const T* sinks, T* out) {
  const int share = a.query_heads / a.key_heads, token = table[a.segments_at + 2 * place.z];
  const int rows = table[a.segments_at + 2 * place.z + 1] * share;
  // The last rows see the most, so they start first.
  const int first = ((rows + 63) / 64 - 1 - place.x) * 64;
  if (first < 0) return;
  const int lane = place.index % 32, g = lane / 4, t = lane % 4, start = table[3 * token];
  const int end = start + min(first + 63, rows - 1) / share + 1;
  uint4* key_rows = (uint4*)shared;
  uint4* value_rows = key_rows + CHUNK * KEY_PIECES;

  const auto stage = [&](const uchar* side, uint4* to, int pieces, int base) {
    const uint4* from = (const uint4*)side + (size_t(place.y) * a.capacity + place_of(table, token, base)) * (DIM / 8);
    for (int i = place.index; i < CHUNK * DIM / 8; i += 128)
      start_copy(to + i / (DIM / 8) * pieces + i % (DIM / 8), from + i, base + i / (DIM / 8) < end);
    end_copies();
  };
  const int oldest = oldest_seen(a, start + first / share) / CHUNK * CHUNK;
  stage(keys, key_rows, KEY_PIECES, oldest);

  // A lane has two rows. Its queries and keys are in the same order, which is not the one that a tensor core assumes.
  uint4 query[2][DIM / 32];
  int row[2], position[2];
  size_t head[2];
  float top[2], total[2], mixed[DIM / 8][4] = {};
#pragma unroll
  for (int r = 0; r < 2; ++r) {
    row[r] = first + place.index / 32 * 16 + 8 * r + g;
    const int own = min(row[r], rows - 1), index = place.y * share + own % share;
    position[r] = start + own / share;
    head[r] = (size_t(token + own / share) * a.query_heads + index) * DIM;
    top[r] = a.has_sinks ? float(sinks[index]) : LOWEST;
    total[r] = a.has_sinks && t == 0;
#pragma unroll
    for (int i = 0; i < DIM / 32; ++i) query[r][i] = ((const uint4*)(queries + head[r]))[4 * i + t];
  }

  for (int base = oldest; base < end; base += CHUNK) {
    await_copies<0>();
    stage(values, value_rows, VALUE_PIECES, base);
    float scores[CHUNK / 8][4] = {};
#pragma unroll
    for (int i = 0; i < DIM / 32; ++i) {
      const uint4 upper = query[0][i], lower = query[1][i];
#pragma unroll
      for (int tile = 0; tile < CHUNK / 8; ++tile) {
        const uint4 key = key_rows[(8 * tile + g) * KEY_PIECES + 4 * i + t];
        multiply_tiles(scores[tile], uint4{upper.x, lower.x, upper.y, lower.y}, key.x, key.y);
        multiply_tiles(scores[tile], uint4{upper.z, lower.z, upper.w, lower.w}, key.z, key.w);
      }
    }
    await_copies<0>();
    if (base + CHUNK < end) stage(keys, key_rows, KEY_PIECES, base + CHUNK);

#pragma unroll
    for (int r = 0; r < 2; ++r) {
      const int lowest = oldest_seen(a, position[r]);
      float highest = top[r];
#pragma unroll
      for (int i = 0; i < CHUNK / 4; ++i) {
        const int at = base + i / 2 * 8 + 2 * t + i % 2;
        float& score = scores[i / 2][2 * r + i % 2];
        // Twice the lowest has no weight, even in a row that has seen nothing yet.
        score = at >= lowest && at <= position[r] ? score_of(a, score) : 2 * LOWEST;
        highest = max(highest, score);
      }
      highest = lanes_max(highest, 4);
      const float fade = __expf(top[r] - highest);
      top[r] = highest;
      total[r] *= fade;
#pragma unroll
      for (int i = 0; i < CHUNK / 4; ++i) {
        float& score = scores[i / 2][2 * r + i % 2];
        total[r] += score = __expf(score - highest);
      }
#pragma unroll
      for (int i = 0; i < DIM / 4; ++i) mixed[i / 2][2 * r + i % 2] *= fade;
    }

#pragma unroll
    for (int step = 0; step < CHUNK / 16; ++step) {
      const float *early = scores[2 * step], *late = scores[2 * step + 1];
      const uint4 weights{pair_of(early[0], early[1]), pair_of(early[2], early[3]), pair_of(late[0], late[1]),
                          pair_of(late[2], late[3])};
#pragma unroll
      for (int tile = 0; tile < DIM / 8; tile += 2) {
        const uint4 value = load_columns(value_rows + (16 * step + lane % 16) * VALUE_PIECES + tile + lane / 16);
        multiply_tiles(mixed[tile], weights, value.x, value.y);
        multiply_tiles(mixed[tile + 1], weights, value.z, value.w);
      }
    }
  }

#pragma unroll
  for (int r = 0; r < 2; ++r) {
    const float share_of_one = 1 / lanes_sum(total[r], 4);
    if (row[r] >= rows) continue;
#pragma unroll
    for (int tile = 0; tile < DIM / 8; ++tile)
      ((uint*)(out + head[r]))[4 * tile + t] =
          pair_of(mixed[tile][2 * r] * share_of_one, mixed[tile][2 * r + 1] * share_of_one);
  }
}
