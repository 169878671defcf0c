#pragma once

#include "cpu/simd/simd.h"

namespace mi::cpu {
namespace {

constexpr float kInfinity = __builtin_inff();

void widen(Real real, const void* from, size_t count, float* to) {
  const size_t width = bytes_of(real);
  const auto* bytes = static_cast<const uint8_t*>(from);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(to + i, load_real(real, bytes + i * width));
  if (i == count) return;
  uint8_t rest[sizeof(Floats)] = {};
  __builtin_memcpy(rest, bytes + i * width, (count - i) * width);
  store_some(to + i, int(count - i), load_real(real, rest));
}

void narrow(Real real, const float* from, size_t count, void* to) {
  const size_t width = bytes_of(real);
  auto* bytes = static_cast<uint8_t*>(to);
  size_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store_real(real, bytes + i * width, load<Floats>(from + i));
  if (i == count) return;
  uint8_t rest[sizeof(Floats)];
  store_real(real, rest, load_some(from + i, int(count - i), 0));
  __builtin_memcpy(bytes + i * width, rest, (count - i) * width);
}

float sum_of_squares(const float* x, const float* weights, int count) {
  Floats sum{};
  for (int i = 0; i < count; i += kLanes) {
    const Floats value = load_some(x + i, count - i, 0);
    sum = fma(weights ? value * load_some(weights + i, count - i, 0) : value, value, sum);
  }
  return sum_of(sum);
}

void rms_norm(const float* x, const float* gain, float eps, int count, float* out) {
  const float scale = 1 / __builtin_sqrtf(sum_of_squares(x, nullptr, count) / float(count) + eps);
  for (int i = 0; i < count; i += kLanes) {
    store_some(out + i, count - i, load_some(x + i, count - i, 0) * scale * load_some(gain + i, count - i, 0));
  }
}

// Of the vectors at 0, kLanes and so on. Four sums hide the latency of adding.
template <class Term>
MI_INLINE float sum_over(int count, Term term) {
  Floats sums[4] = {};
  int i = 0;
  for (; i + 4 * kLanes <= count; i += 4 * kLanes) {
    MI_UNROLL for (int v = 0; v < 4; ++v) sums[v] += term(i + v * kLanes);
  }
  for (; i < count; i += kLanes) sums[0] += term(i);
  return sum_of((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

void layer_norm(const float* x, const float* gain, const float* shift, float eps, int count, float* out) {
  const float mean = sum_over(count, [=](int i) { return load_some(x + i, count - i, 0); }) / float(count);
  const float squares = sum_over(count, [=](int i) {
    const Floats centred = load_some(x + i, count - i, mean) - mean;
    return centred * centred;
  });
  const float scale = 1 / __builtin_sqrtf(squares / float(count) + eps);
  for (int i = 0; i < count; i += kLanes) {
    const int left = count - i;
    const Floats normed = (load_some(x + i, left, 0) - mean) * scale;
    store_some(out + i, left, fma(normed, load_some(gain + i, left, 0), load_some(shift + i, left, 0)));
  }
}

void rotate(float* x, const float* cos, const float* sin, int half) {
  for (int i = 0; i < half; i += kLanes) {
    const int left = half - i;
    const Floats a = load_some(x + i, left, 0), b = load_some(x + half + i, left, 0);
    const Floats c = load_some(cos + i, left, 0), s = load_some(sin + i, left, 0);
    store_some(x + i, left, a * c - b * s);
    store_some(x + half + i, left, b * c + a * s);
  }
}

float max(const float* x, int count) {
  Floats top = splat(-kInfinity);
  for (int i = 0; i < count; i += kLanes) top = greater(load_some(x + i, count - i, -kInfinity), top);
  return max_of(top);
}

float exp_sum(const float* x, float shift, float scale, int count, float* out) {
  Floats sum{};
  for (int i = 0; i < count; i += kLanes) {
    const Floats value = exp((load_some(x + i, count - i, -kInfinity) - shift) * scale);
    store_some(out + i, count - i, value);
    sum += value;
  }
  return sum_of(sum);
}

}  // namespace
}  // namespace mi::cpu
