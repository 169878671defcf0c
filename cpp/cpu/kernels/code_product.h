#pragma once

// Quantized weights times input rounded to int8. A span's integer sum is exact, and spans are added up in order, so an
// output is the same for any number of rows.

#include "cpu/kernels/code_input.h"
#include "cpu/kernels/planes.h"
#include "cpu/kernels/tiling.h"

namespace mi::cpu {
namespace {

// GCC's merging of variables leaves two copies of each sum alive around the inner loop, and so spills half of them.
#ifdef __clang__
#define MI_SEPARATE_VARIABLES
#else
#define MI_SEPARATE_VARIABLES __attribute__((optimize("no-tree-coalesce-vars", "fp-contract=off")))
#endif

// Adds to out[Panels][Rows][32]. `Bits` is the width in memory; `Narrow` and `centre` go by the codes before any
// unpacking. A second panel lies `apart` bytes from the first, and the two are read a step of each in turn.
template <int Bits, bool Narrow, int Rows, bool Prefetch, int Panels = 1>
__attribute__((noinline)) MI_SEPARATE_VARIABLES void multiply_code_block(const Panel& panel, float centre,
                                                                         const uint8_t* input, float* out,
                                                                         ptrdiff_t apart = 0) {
  using D = Dot<Narrow>;
  constexpr int Vectors = vectors_for(Rows, D::kVectors);
  constexpr size_t kAhead = prefetch_bytes(Rows);
  // Steps in the inner loop, which must take whole words. Much longer code falls out of the processor's cache of
  // decoded instructions, and runs a third slower.
  constexpr int kUnrolled = Bits >= 4 && Bits == widest_plane(Bits) && Rows > 2 ? 4 : kSteps;
  const Format format = panel.format;
  const int span = span_of(format), width = bytes_of(format.real);
  const uint8_t *header = nullptr, *codes = panel.data;

  for (int k = 0, depth = panel.depth; k < depth; k += span) {
    if ((k & (format.group - 1)) == 0) {
      header = codes;
      codes += header_bytes(format);
      if constexpr (Prefetch) {
        for (const uint8_t* line = header; line < codes; line += 64) {
          MI_UNROLL for (int p = 0; p < Panels; ++p) prefetch_weights(line + p * apart + kAhead);
        }
      }
    }
    const uint8_t* end = codes + span / kRun * Bits * kStepBytes;
    const auto* info = reinterpret_cast<const SpanInfo*>(input + Rows * span);

    _Pragma("GCC unroll 1") for (int column = 0; column < kPanel; column += Vectors * kLanes) {
      Ints sums[Panels * Rows][Vectors];
      MI_UNROLL for (int r = 0; r < Panels * Rows; ++r) {
        MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = splat(info[r % Rows].start);
      }
      const uint8_t *words = codes + 4 * column, *values = input;
      do {
        MI_UNROLL for (int step = 0; step < kUnrolled; ++step) {
          MI_UNROLL for (int p = 0; p < Panels; ++p) {
            if constexpr (Prefetch) {
              MI_UNROLL for (int word = step * Bits / 8; word < (step + 1) * Bits / 8; ++word) {
                MI_UNROLL for (size_t line = 0; line < Vectors * sizeof(Words); line += 64) {
                  prefetch_weights(words + p * apart + word * kStepBytes + line + kAhead);
                }
              }
            }
            decltype(D::prepare(Words{})) w[Vectors];
            MI_UNROLL for (int v = 0; v < Vectors; ++v) {
              w[v] = D::prepare(read_step<Bits, Words>(words + p * apart + v * sizeof(Words), step));
            }
            MI_UNROLL for (int r = 0; r < Rows; ++r) {
              const Ints x = splat(load<int32_t>(values + place_of(step, r, Rows)));
              MI_UNROLL for (int v = 0; v < Vectors; ++v) sums[p * Rows + r][v] =
                  D::add(sums[p * Rows + r][v], w[v], x);
            }
          }
          if constexpr (Panels * Rows > 1) forget_memory();
        }
        words += kUnrolled * Bits / 8 * kStepBytes;
        values += 4 * kUnrolled * Rows;
      } while (words < end);

      MI_UNROLL for (int n = 0; n < Panels * Vectors; ++n) {
        const int p = n / Vectors, v = n % Vectors, at = column + v * kLanes;
        const Floats scale = load_real(format.real, header + p * apart + at * width);
        const Floats bias = load_real(format.real, header + p * apart + (kPanel + at) * width);
        const Floats middle = fma(scale, splat(centre), bias);
        MI_UNROLL for (int r = 0; r < Rows; ++r) {
          float* total = out + (p * Rows + r) * kPanel + at;
          const Floats sum =
              fma(to_floats(D::finish(sums[p * Rows + r][v])), scale * info[r].scale, load<Floats>(total));
          store(total, fma(middle, splat(info[r].sum), sum));
        }
        forget_memory();
      }
    }
    codes = end;
    input += span_bytes(span, Rows);
  }
}

template <int Bits, bool Narrow>
void multiply_codes(const Panel& panel, const uint8_t* input, int rows, float* out, uint8_t* scratch) {
  const Format format = panel.format;
  const int span = span_of(format);
  const auto centre = float(centre_of(format));
  const size_t row_bytes = panel.depth / span * span_bytes(span, 1);
  // A few blocks do not pay for unpacking, least of all if the codes are one plane. The first brings the panel in.
  if (rows <= (Bits == widest_plane(Bits) ? 6 : 2) * kRowBlock) {
    for (int row = 0; row < rows; row += kRowBlock) {
      with_rows(lesser(kRowBlock, rows - row), [&](auto n) {
        multiply_code_block<Bits, Narrow, n.value, true>(panel, centre, input + row * row_bytes, out + row * kPanel);
      });
    }
    return;
  }
  const uint8_t* next = panel.data;
  for (int k = 0; k < panel.depth; k += kCodeChunk) {
    Panel chunk{next, lesser(kCodeChunk, panel.depth - k), format};
    next += chunk.depth / format.group * group_bytes(format);
    if constexpr (Bits < 8) chunk = unpack<Bits>(chunk, scratch);
    for (int row = 0; row < rows; row += kRowBlock) {
      prefetch_share(next, kCodeChunk / format.group * group_bytes(format), row, rows);
      with_rows(lesser(kRowBlock, rows - row), [&](auto n) {
        const uint8_t* values = input + row * row_bytes + k / span * span_bytes(span, n.value);
        multiply_code_block<8, Narrow, n.value, false>(chunk, centre, values, out + row * kPanel);
      });
    }
  }
}

}  // namespace
}  // namespace mi::cpu
