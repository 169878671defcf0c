// As ops::ranged_log_softmax. A group takes one row.

#include "metal/groups.h"

inline void ranged_log_softmax(RangeArguments a, Place place, threadgroup float* shared, const device float* all_logits,
                               const device float* bias, const device uint* low_starts, const device uint* high_starts,
                               device float* out) {
  threadgroup uint* slots = (threadgroup uint*)shared;
  const device float* logits = all_logits + size_t(place.x) * a.count;
  // Empty ranges may start past their ends.
  const int low_start = int(low_starts[place.x]), high_start = int(high_starts[place.x]);
  const float never = as_type<float>(0xff800000u);

  float low_top = LOWEST, high_top = LOWEST;
#pragma unroll 8
  for (int i = low_start + place.index; i < a.split; i += place.threads) low_top = max(low_top, logits[i] + bias[i]);
  for (int i = high_start + place.index; i < a.high_end; i += place.threads)
    high_top = max(high_top, logits[i] + bias[i]);
  low_top = group_max(low_top, place, slots);
  const float top = max(low_top, group_max(high_top, place, slots));

  float low_sum = 0, high_sum = 0;
#pragma unroll 8
  for (int i = low_start + place.index; i < a.split; i += place.threads) low_sum += exp(logits[i] + bias[i] - top);
  for (int i = high_start + place.index; i < a.high_end; i += place.threads) high_sum += exp(logits[i] + bias[i] - top);
  low_sum = group_sum(low_sum, place, slots);
  high_sum = group_sum(high_sum, place, slots);
  // A NaN in either range spoils the result.
  const bool low_counts = !(high_sum + 0 * low_sum > exp(low_top - top));
  const float normaliser = top + log(low_counts ? low_sum + high_sum : high_sum);

#pragma unroll 8
  for (int i = place.index; i < a.count; i += place.threads) {
    const bool kept = (low_counts && i >= low_start && i < a.split) || (i >= high_start && i < a.high_end);
    out[size_t(place.x) * a.count + i] = (kept ? logits[i] + bias[i] : never) - normaliser;
  }
}
