#pragma once

// Quantized weights times input rounded to int8. A span's integer sum is exact, and spans are added up in order, so an
// output is the same for any number of rows.

#include "cpu/kernels/planes.h"
#include "cpu/kernels/tiling.h"

namespace mi::cpu {
namespace {

// Codes of up to this many bits take a faster path on AVX2, whose input is encoded differently.
constexpr int kNarrowBits = 4;

MI_INLINE bool has_blocks(Format format) { return format.coding < Coding::affine; }

MI_INLINE int centre_of(Format format) {
  if (has_blocks(format)) return kBlockTypes[int(format.coding)].centre;
  return format.bits <= kNarrowBits ? kCentre<true> : kCentre<false>;
}

MI_INLINE bool is_paired(Format format) {
  return Dot<false>::kPaired && (has_blocks(format) ? centre_of(format) == kCentre<false> : format.bits == 8);
}
// 8-bit codes can take that path too, if the values that share a 16-bit sum add up to 255 at most, signs aside.
MI_INLINE bool is_bounded(Format format) { return is_paired(format) && format.coarse_span && !has_blocks(format); }
MI_INLINE bool is_narrow(Format format) { return centre_of(format) < kCentre<false> || is_bounded(format); }

MI_INLINE int span_of(Format format) {
  return lesser(format.group, is_bounded(format) ? format.coarse_span : kMaxSpan);
}
MI_INLINE size_t span_bytes(int span, int rows) { return rows * (span + sizeof(SpanInfo)); }

// As integers, whose comparison ranks NaN highest and so passes it on to the scale. If `Paired`, they are raised so
// that two neighbours add up to 128 at most where the largest becomes 127.
template <bool Paired>
MI_INLINE Ints magnitudes(Floats x) {
  const Ints own = (Ints)x & 0x7FFFFFFF;
  if constexpr (!Paired) return own;
  using Pairs = uint64_t __attribute__((vector_size(MI_VECTOR_BYTES)));
  return greater(own, (Ints)((x + (Floats)((Pairs)x >> 32)) * (127.0f / 128)) & 0x7FFFFFFF);
}

// The sums of the lanes that become bytes 0-1 of a step, and of those that become bytes 2-3, are in lanes 0 and 2.
template <class Vector>
MI_INLINE auto sum_halves(Vector v) {
  const auto four = fold_to_four(v, [](auto a, auto b) { return a + b; });
  return four + __builtin_shufflevector(four, four, 1, 0, 3, 2);
}

template <int Span, bool Paired, bool Bounded>
MI_INLINE SpanInfo encode_span(const float* x, Format format, uint8_t* steps, size_t stride) {
  constexpr int Vectors = Span / kLanes;
  Ints largest{};
  MI_UNROLL for (int v = 0; v < Vectors; ++v) largest =
      greater(largest, magnitudes<Paired>(load<Floats>(x + v * kLanes)));
  float top = ((Floats)splat(max_of(largest)))[0];
  if constexpr (Bounded) {
    Floats sizes{};
    MI_UNROLL for (int v = 0; v < Vectors; ++v) sizes += (Floats)magnitudes<false>(load<Floats>(x + v * kLanes));
    const auto halves = sum_halves(sizes);
    // Rounding may add a half to each of the Span / 2 values.
    top = greater(greater(halves[0], halves[2]) * (127.0f / (255 - Span / 4)), top);
  }
  const float inverse = top > 1e-30f ? 127 / top : 0;

  Ints rounded[kMaxSpan / kLanes] = {}, sums{};
  MI_UNROLL for (int v = 0; v < Vectors; ++v) {
    rounded[v] = round_to_ints(load<Floats>(x + v * kLanes) * inverse);
    sums = (Ints)((Words)sums + (Words)rounded[v]);
  }
  uint8_t bytes[kMaxSpan];
  MI_UNROLL for (int v = 0; v < Vectors; v += 4) store(bytes + v * kLanes, to_bytes(rounded + v));
  MI_UNROLL for (int step = 0; step < Span / 4; ++step) __builtin_memcpy(steps + step * stride, bytes + 4 * step, 4);
  if (!(top < kInfinity)) return {top - top, 0, 0, 0};

  const auto halves = sum_halves(sums);
  const int even = halves[0], odd = halves[2], centre = centre_of(format);
  const float scale = top / 127;
  return {scale, scale * float(even + odd),
          is_narrow(format) ? Dot<true>::start(centre * even, centre * odd)
                            : Dot<false>::start(centre * even, centre * odd),
          0};
}

void encode_codes(const float* x, int depth, Format format, int row, int rows, uint8_t* block) {
  with_one_of<kMaxSpan, kRun, kRun / 2>(span_of(format), [&](auto span) {
    for (int k = 0; k < depth; k += span.value, block += span_bytes(span.value, rows)) {
      uint8_t* steps = block + 4 * row;
      const SpanInfo info = is_bounded(format)  ? encode_span<span.value, true, true>(x + k, format, steps, 4 * rows)
                            : is_paired(format) ? encode_span<span.value, true, false>(x + k, format, steps, 4 * rows)
                                                : encode_span<span.value, false, false>(x + k, format, steps, 4 * rows);
      store(block + rows * span.value + row * sizeof info, info);
    }
  });
}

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
              const Ints x = splat(load<int32_t>(values + 4 * (step * Rows + r)));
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
