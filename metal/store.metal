// Stores the keys and values of a step that has several tokens of one sequence, and prepares its queries. A group is
// one SIMD group, and takes one head: the keys', then the values', then the queries'.

#include "metal/heads.h"

inline void store(AttentionArguments a, Place place, threadgroup float* shared, HEAD_OPERANDS, device T* queries) {
  const int past = place.x - 2 * a.stores * a.key_heads, kind = past >= 0 ? kQuery : kKey + place.x / a.key_heads;
  const Head head = HEAD(place.y, kind, past >= 0 ? past : place.x % a.key_heads);
  prepare(a, head, table, frequencies, place.index, shared);
  if (kind != kQuery) return write_head(a, head, table, kind == kKey ? KEYS : VALUES, place.index, shared);
  for (int i = place.index; i < DIM; i += 32)
    queries[(size_t(place.y) * a.query_heads + past) * DIM + i] = T(shared[i]);
}
