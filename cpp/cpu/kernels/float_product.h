#pragma once

#include "cpu/kernels/dispatch.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/tiling.h"

namespace mi::cpu {
namespace {

struct FloatOperands {
  const float* x;  // [rows][depth]
  size_t x_stride;
  const uint8_t* weights;  // [depth][32]
  int depth;
  float* out;  // [rows][32]
  size_t out_stride;
  bool accumulate;
  const void* ahead;  // Prefetched at the pace at which the weights are read.
};

// Each output is one chain of multiply-adds in the order of its inputs, so it is the same for any number of rows.
template <Real R, int Rows, bool Prefetch>
__attribute__((noinline)) void multiply_float_block(const FloatOperands& op) {
  constexpr int Vectors = vectors_for(Rows, kFloatVectors);
  constexpr size_t kVectorBytes = kLanes * kRealBytes<R>;
  const auto* ahead = static_cast<const uint8_t*>(op.ahead);
  for (int first = 0; first < kPanelVectors; first += Vectors) {
    float* out = op.out + first * kLanes;
    Floats sums[Rows][Vectors];
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      MI_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = op.accumulate ? load<Floats>(out + r * op.out_stride + v * kLanes) : Floats{};
      }
    }
    const uint8_t* weights = op.weights + first * kVectorBytes;
    _Pragma("GCC unroll 4") for (int k = 0; k < op.depth; ++k, weights += kPanelVectors * kVectorBytes) {
      if constexpr (Prefetch) {
        MI_UNROLL for (size_t line = 0; line < Vectors * kVectorBytes; line += 64) prefetch_weights(ahead + line);
        ahead += Vectors * kVectorBytes;
      }
      Floats w[Vectors];
      MI_UNROLL for (int v = 0; v < Vectors; ++v) w[v] = load_real(R, weights + v * kVectorBytes);
      MI_UNROLL for (int r = 0; r < Rows; ++r) {
        const Floats x = splat(op.x[r * op.x_stride + k]);
        MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(x, w[v], sums[r][v]);
      }
    }
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      MI_UNROLL for (int v = 0; v < Vectors; ++v) store(out + r * op.out_stride + v * kLanes, sums[r][v]);
    }
  }
}

template <Real R, bool Prefetch>
void multiply_float_rows(int rows, const FloatOperands& op) {
  with_rows(rows, [&](auto n) { multiply_float_block<R, n.value, Prefetch>(op); });
}

// One row, with the same sums, into out[2][32]. The second panel lies `apart` bytes from the first.
template <Real R>
__attribute__((noinline)) void multiply_float_pair(const Panel& panel, ptrdiff_t apart, const float* x, float* out) {
  constexpr int Vectors = vectors_for(1, kFloatVectors);
  constexpr size_t kVectorBytes = kLanes * kRealBytes<R>;
  for (int first = 0; first < kPanelVectors; first += Vectors) {
    Floats sums[2][Vectors];
    const auto out_at = [&](int n) { return out + n / Vectors * kPanel + (first + n % Vectors) * kLanes; };
    MI_UNROLL for (int n = 0; n < 2 * Vectors; ++n) sums[n / Vectors][n % Vectors] = load<Floats>(out_at(n));
    const uint8_t* weights = panel.data + first * kVectorBytes;
    _Pragma("GCC unroll 2") for (int k = 0, depth = panel.depth; k < depth;
                                 ++k, weights += kPanelVectors * kVectorBytes) {
      MI_UNROLL for (int p = 0; p < 2; ++p) {
        MI_UNROLL for (size_t line = 0; line < Vectors * kVectorBytes; line += 64)
            prefetch_weights(weights + p * apart + line + prefetch_bytes(1));
        MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[p][v] =
            fma(splat(x[k]), load_real(R, weights + p * apart + v * kVectorBytes), sums[p][v]);
      }
    }
    MI_UNROLL for (int n = 0; n < 2 * Vectors; ++n) store(out_at(n), sums[n / Vectors][n % Vectors]);
  }
}

void encode_floats(const float* x, int depth, int row, int rows, float* block) {
  for (int k = 0; k < depth; k += kFloatChunk) {
    const size_t count = lesser(kFloatChunk, depth - k);
    __builtin_memcpy(block + size_t(k) * rows + row * count, x + k, count * sizeof(float));
  }
}

// Many rows pass by one chunk of float32 weights, from input `first` on, while the bytes at `next` are prefetched.
void multiply_widened(const uint8_t* weights, size_t first, size_t count, const float* input, size_t depth, int rows,
                      float* out, const uint8_t* next, size_t next_bytes) {
  for (int row = 0; row < rows; row += kRowBlock) {
    prefetch_share(next, next_bytes, row, rows);
    const int block = lesser(kRowBlock, rows - row);
    const float* x = input + row * depth + first * block;
    multiply_float_rows<Real::f32, false>(block, {x, count, weights, int(count), out + row * kPanel, kPanel, true, x});
  }
}

void multiply_floats(const Panel& panel, const float* input, int rows, float* out, uint8_t* scratch) {
  const Real real = panel.format.real;
  const size_t depth = panel.depth, input_bytes = kPanel * bytes_of(real);
  for (size_t k = 0; k < depth; k += kFloatChunk) {
    const size_t count = lesser<size_t>(kFloatChunk, depth - k);
    const uint8_t* chunk = panel.data + k * input_bytes;
    if (rows <= kRowBlock) {
      const FloatOperands op{
          input + k * rows, count, chunk, int(count), out, kPanel, true, chunk + prefetch_bytes(rows)};
      with_real(real, [&](auto r) { multiply_float_rows<r.value, true>(rows, op); });
      continue;
    }
    widen(real, chunk, count * kPanel, reinterpret_cast<float*>(scratch));
    multiply_widened(scratch, k, count, input, depth, rows, out, chunk + count * input_bytes,
                     kFloatChunk * input_bytes);
  }
}

}  // namespace
}  // namespace mi::cpu
