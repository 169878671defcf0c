// Draws a token from one row of logits, as cpp/cpu/sampling.h describes. One group takes it all.

#include "metal/groups.h"

enum { DIGITS = 2048, LAST_KEY = DIGITS * DIGITS - 1 };

// What is known of the row so far.
struct Row {
  float top, sharpness, unit, least;
  uint worst_key;
};

// A NaN gives the last key.
inline uint key_of(Row row, float logit) {
  const float scaled = (row.top - logit) * row.sharpness * 131072;
  return scaled < float(LAST_KEY) ? uint(scaled) : uint(LAST_KEY);
}

inline uint weight_of(Row row, float logit) {
  const float relative = exp((logit - row.top) * row.sharpness);
  return relative >= row.least && key_of(row, logit) <= row.worst_key ? uint(relative * row.unit) : 0;
}

inline uint total_weight(Row row, const device float* logits, int count, Place place, threadgroup uint* slots) {
  uint sum = 0;
#pragma unroll 8
  for (int i = place.index; i < count; i += place.threads) sum += weight_of(row, logits[i]);
  return group_sum(sum, place, slots);
}

// The index at which the running sum of `count` amounts reaches `target`, or else the last. What lies before it is
// taken off the target. Each SIMD group works it out for itself.
inline int index_reaching(const threadgroup uint* amounts, int count, int lane, thread uint& target) {
  int first = 0;
  for (int size = count; size > 1;) {
    const int parts = min(size, 32);
    size /= parts;
    uint own = 0, before = 0;
    for (int i = 0; lane < parts && i < size; ++i) own += amounts[first + lane * size + (i + lane) % size];
    for (int step = 1; step < 32; ++step) {
      const uint other = simd_shuffle_xor(own, step);
      if ((lane ^ step) < lane) before += other;
    }
    const bool passed = lane < parts - 1 && before + own < target;
    first += size * lanes_sum(int(passed), 32);
    target -= lanes_sum(passed ? own : 0u, 32);
  }
  return first;
}

// The key at which the best tokens' weights, or else their number, reach `target`.
inline uint cut(Row row, const device float* logits, int count, bool weighed, uint target, Place place,
                threadgroup uint* histogram) {
  uint found = 0;
  for (int shift = 11; shift >= 0; shift -= 11) {
    sync_group();
    for (int i = place.index; i < DIGITS; i += place.threads) histogram[i] = 0;
    sync_group();
#pragma unroll 8
    for (int i = place.index; i < count; i += place.threads) {
      const uint key = key_of(row, logits[i]), amount = weighed ? weight_of(row, logits[i]) : uint(key != LAST_KEY);
      if (amount && key >> shift >> 11 == found) add_to(histogram + (key >> shift) % DIGITS, amount);
    }
    sync_group();
    found = found * DIGITS + index_reaching(histogram, DIGITS, place.index % 32, target);
  }
  return found;
}

// The first token at which the running sum of the weights reaches `target`. Each round, a SIMD group sums one part.
inline int token_reaching(Row row, const device float* logits, int count, uint target, Place place,
                          threadgroup uint* slots) {
  const int simds = place.threads / 32, simd = place.index / 32, lane = place.index % 32;
  int first = 0;
  for (int size = count, end = count; size > 1; end = min(end, first + size)) {
    size = (size + simds - 1) / simds;
    uint sum = 0;
#pragma unroll 8
    for (int i = first + simd * size + lane; i < min(end, first + (simd + 1) * size); i += 32)
      sum += weight_of(row, logits[i]);
    group_sum(sum, place, slots);
    first += size * index_reaching(slots, simds, lane, target);
  }
  return first;
}

inline void sample(SampleArguments a, Place place, threadgroup float* shared, const device float* logits,
                   device uint* token) {
  threadgroup uint* slots = (threadgroup uint*)shared;
  float best = -3.4028235e38f;
  int index = a.count - 1;
#pragma unroll 16
  for (int i = place.index; i < a.count; i += place.threads) {
    if (logits[i] > best) index = i;
    best = max(best, logits[i]);
  }
  const float top = group_max(best, place, slots);
  if (a.temperature == 0) {
    index = -int(group_max(float(best == top ? -index : 1 - a.count), place, slots));
  } else {
    Row row{top, 1 / a.temperature, 0, 0, LAST_KEY};
    float sum = 0;
#pragma unroll 8
    for (int i = place.index; i < a.count; i += place.threads) sum += exp((logits[i] - top) * row.sharpness);
    row.unit = 1073741824 / group_sum(sum, place, slots);
    if (a.top_k > 0) row.worst_key = cut(row, logits, a.count, false, a.top_k, place, slots + 32);
    if (a.top_p < 1) {
      const uint target = uint(float(total_weight(row, logits, a.count, place, slots)) * a.top_p);
      row.worst_key = cut(row, logits, a.count, true, target, place, slots + 32);
    }
    row.least = a.min_p;
    const uint total = total_weight(row, logits, a.count, place, slots), point = uint(float(total) * a.uniform);
    index = token_reaching(row, logits, a.count, point < total ? point + 1 : total, place, slots);
  }
  if (place.index == 0) *token = min(index, a.count - 1);
}
