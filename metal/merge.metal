// Joins the parts that `attention` leaves, and rotates turbo values back. A group takes one head of one token.

#include "metal/pages.h"

inline void merge(AttentionArguments a, Place place, threadgroup float* head, const device float* all, device T* out) {
  await_inputs();
  const device float* parts = all + size_t(place.x) * a.splits * (DIM + 2);
  float highest = LOWEST;
  for (int split = place.index % 32; split < a.splits; split += 32)
    highest = max(highest, parts[split * (DIM + 2) + DIM]);
  highest = lanes_max(highest, 32);
  for (int i = place.index; i < DIM; i += place.threads) {
    float sum = 0, weights = 0;
#pragma unroll 8
    for (int split = 0; split < a.splits; ++split) {
      const device float* part = parts + split * (DIM + 2);
      const float fade = exp(part[DIM] - highest);
      sum += part[i] * fade;
      weights += part[DIM + 1] * fade;
    }
    head[i] = sum / weights;
  }
  if (TURBO) {
    sync_group();
    if (place.index < 32) hadamard(head, place.index);
    sync_group();
  }
  for (int i = place.index; i < DIM; i += place.threads)
    out[size_t(place.x) * DIM + i] = T(TURBO ? head[i] * turbo_sign(i) : head[i]);
}
