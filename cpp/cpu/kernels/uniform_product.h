#pragma once

// Uniform 8-bit weights times coarse input. Neither has a float scale for each span, so a whole row is summed in
// integers, which takes less than half the instructions between spans.

#include "cpu/kernels/code_product.h"

namespace mi::cpu {
namespace {

// Writes out[Rows][32], each row on top of `start`.
template <class D, int Rows, int Span>
__attribute__((noinline)) MI_SEPARATE_VARIABLES void multiply_uniform_block(const Panel& panel, const uint8_t* input,
                                                                            const Floats* start, float* out) {
  constexpr int Vectors = D::kVectors;
  const Format format = panel.format;
  const size_t header = header_bytes(format);
  const uint8_t *codes = panel.data, *spans = input;
  // As a loop this becomes a string instruction, which takes a twentieth of the whole.
  _Pragma("GCC unroll 24") for (int i = 0; i < Rows * kPanel; i += kLanes) store(out + i, Ints{});
  for (int k = 0, depth = panel.depth; k < depth; k += Span, codes += Span * kPanel, spans += span_bytes(Span, Rows)) {
    if ((k & (format.group - 1)) == 0) codes += header;
    const auto* info = reinterpret_cast<const SpanInfo*>(spans + Rows * Span);
    _Pragma("GCC unroll 1") for (int column = 0; column < kPanel; column += Vectors * kLanes) {
      Ints sums[Rows][Vectors];
      MI_UNROLL for (int r = 0; r < Rows; ++r) {
        MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = splat(info[r].start);
      }
      const uint8_t *words = codes + 4 * column, *values = spans;
      _Pragma("GCC unroll 1") for (int done = 0; done < Span;
                                   done += 16, words += 4 * kStepBytes, values += 16 * Rows) {
        MI_UNROLL for (int step = 0; step < 4; ++step) {
          MI_UNROLL for (size_t line = 0; line < Vectors * sizeof(Words); line += 64) {
            prefetch_weights(words + step * kStepBytes + line + prefetch_bytes(1));
          }
          Words w[Vectors];
          MI_UNROLL for (int v = 0; v < Vectors; ++v) w[v] = load<Words>(words + step * kStepBytes + v * sizeof(Words));
          MI_UNROLL for (int r = 0; r < Rows; ++r) {
            const Ints x = splat(load<int32_t>(values + place_of(step, r, Rows)));
            MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = D::add(sums[r][v], w[v], x);
          }
          forget_memory();
        }
      }
      MI_UNROLL for (int r = 0; r < Rows; ++r) {
        MI_UNROLL for (int v = 0; v < Vectors; ++v) {
          float* total = out + r * kPanel + column + v * kLanes;
          store(total, load<Ints>(total) + D::finish(sums[r][v], splat(info[r].multiple)));
        }
      }
    }
  }
  const auto* info = reinterpret_cast<const SpanInfo*>(input + Rows * Span);
  MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
    const Floats scale = load_real(format.real, panel.data + v * kLanes * bytes_of(format.real));
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      float* total = out + r * kPanel + v * kLanes;
      store(total, fma(to_floats(load<Ints>(total)), scale * info[r].scale, start[v]));
    }
  }
}

template <class D>
void multiply_uniform(const Panel& panel, const uint8_t* input, int rows, const Floats* start, float* out) {
  with_one_of<kMaxSpan, kRun>(span_of(panel.format), [&](auto span) {
    const size_t row_bytes = panel.depth / span.value * span_bytes(span.value, 1);
    for (int row = 0; row < rows; row += kRowBlock) {
      with_rows(lesser(kRowBlock, rows - row), [&](auto n) {
        multiply_uniform_block<D, n.value, span.value>(panel, input + row * row_bytes, start, out + row * kPanel);
      });
    }
  });
}

}  // namespace
}  // namespace mi::cpu
