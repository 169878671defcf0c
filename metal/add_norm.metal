// Any residual plus the RMS norm of x. A group takes one row.

#include "metal/numbers.h"

inline void add_norm(RowArguments a, Place place, threadgroup float* shared, const device T* x, const device T* gains,
                     const device T* residual, device T* out) {
  const size_t start = size_t(place.x) * a.width;
  float squares = 0;
  for (int i = place.index; i < a.width; i += place.threads) squares += float(x[start + i]) * float(x[start + i]);
  squares = lanes_sum(squares, 32);
  if (place.index % 32 == 0) shared[place.index / 32] = squares;
  sync_group();
  const int simd = place.index % 32;
  const float shrink = rsqrt(lanes_sum(simd < place.threads / 32 ? shared[simd] : 0.0f, 32) / float(a.width) + a.eps);
  for (int i = place.index; i < a.width; i += place.threads)
    out[start + i] = T((a.added ? float(residual[start + i]) : 0.0f) + float(x[start + i]) * shrink * float(gains[i]));
}
