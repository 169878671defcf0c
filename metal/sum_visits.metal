// For each token, any residual plus the weighted sum of its `count` visits. A thread takes one value.

#include "metal/numbers.h"

inline void sum_visits(RowArguments a, Place place, threadgroup float*, const device T* visits,
                       const device float* shares, const device T* residual, device T* out) {
  const int column = place.x * place.threads + place.index;
  if (column >= a.width) return;
  const size_t at = size_t(place.y) * a.width + column;
  float sum = a.added ? float(residual[at]) : 0.0f;
  for (int visit = place.y * a.count; visit < (place.y + 1) * a.count; ++visit)
    sum += shares[visit] * float(visits[size_t(visit) * a.width + column]);
  out[at] = T(sum);
}
