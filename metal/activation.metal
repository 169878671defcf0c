// An activation by itself, over `rows` of `depth` values. A thread takes four, a group's width apart.

#include "metal/curves.h"

inline void activation(ProductArguments a, Place place, threadgroup float*, const device T* x, const device T* factors,
                       device T* out) {
  const size_t count = size_t(a.rows) * a.depth, first = size_t(place.x) * 4 * place.threads + place.index;
  float values[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const size_t at = first + i * place.threads < count ? first + i * place.threads : 0;
    values[i] = activate(a, float(x[at]), a.gated ? float(factors[at]) : 0.0f);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (first + i * place.threads < count) out[first + i * place.threads] = T(values[i]);
  }
}
