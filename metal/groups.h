// Maxima and sums over a whole group.

#include "metal/numbers.h"

// `slots` has a word for each SIMD group. Every thread gets the result.
inline float group_max(float value, Place place, threadgroup uint* slots) {
  value = lanes_max(value, 32);
  sync_group();
  if (place.index % 32 == 0) slots[place.index / 32] = as_type<uint>(value);
  sync_group();
  return lanes_max(as_type<float>(slots[place.index % (place.threads / 32)]), 32);
}

template <typename Value>
inline Value group_sum(Value value, Place place, threadgroup uint* slots) {
  value = lanes_sum(value, 32);
  sync_group();
  if (place.index % 32 == 0) slots[place.index / 32] = as_type<uint>(value);
  sync_group();
  return lanes_sum(place.index % 32 < place.threads / 32 ? as_type<Value>(slots[place.index % 32]) : Value(0), 32);
}
