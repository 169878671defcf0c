#include "metal/arguments.h"

// Lower than any score, but finite, so that a difference of two is no NaN.
#define LOWEST -1e30f

// One of three operands.
#define OF_PART(part, name) ((part) == 0 ? name##0 : (part) == 1 ? name##1 : name##2)

inline void sync_group() { threadgroup_barrier(mem_flags::mem_threadgroup); }
inline void sync_lanes() { simdgroup_barrier(mem_flags::mem_threadgroup); }

// Over each `lanes` neighbours of a SIMD group.
template <typename Value>
inline Value lanes_sum(Value value, int lanes) {
#pragma unroll
  for (int step = lanes / 2; step > 0; step /= 2) value += simd_shuffle_xor(value, step);
  return value;
}

inline float lanes_max(float value, int lanes) {
#pragma unroll
  for (int step = lanes / 2; step > 0; step /= 2) value = max(value, simd_shuffle_xor(value, step));
  return value;
}

// The alignment of `from` is that of the count, up to four words.
inline void load_words(const device uint* from, int count, thread uint* to) {
#pragma unroll
  for (int i = 0; i < count; ++i) {
    if (count % 4 == 0 && i % 4 == 0) {
      const uint4 four = *(const device uint4*)(from + i);
      to[i] = four.x;
      to[i + 1] = four.y;
      to[i + 2] = four.z;
      to[i + 3] = four.w;
    } else if (count % 4 == 2 && i % 2 == 0) {
      const uint2 two = *(const device uint2*)(from + i);
      to[i] = two.x;
      to[i + 1] = two.y;
    } else if (count % 2 == 1) {
      to[i] = from[i];
    }
  }
}

// Value `i` of words that hold the type of the last argument.
inline float value_in(const thread uint* words, int i, float) { return as_type<float>(words[i]); }
inline float value_in(const thread uint* words, int i, half) {
  return float(as_type<half>(ushort(words[i / 2] >> (i % 2 * 16))));
}
inline float value_in(const thread uint* words, int i, bfloat16_t) {
  return as_type<float>(i % 2 ? words[i / 2] & 0xffff0000u : words[i / 2] << 16);
}

// From a multiple of 16 bytes.
template <typename Real>
inline void load_eight(const device Real* from, thread float* to) {
  uint words[2 * sizeof(Real)];
  load_words((const device uint*)from, 2 * sizeof(Real), words);
#pragma unroll
  for (int i = 0; i < 8; ++i) to[i] = value_in(words, i, Real(0.0f));
}

inline float logistic(float x) { return 1 / (1 + exp(-x)); }
inline float soft_cap(float x, float limit) { return limit * (2 * logistic(2 * x / limit) - 1); }
