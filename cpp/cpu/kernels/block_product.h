#pragma once

// Blocks times input rounded to int8, a stretch at a time. A span is a group. Its integer sum is exact, and groups are
// added up in order, so an output is the same for any number of rows.

#include <utility>

#include "cpu/kernels/block_fields.h"
#include "cpu/kernels/code_product.h"

namespace mi::cpu {
namespace {

// What a product needs to know of a block type. Types that agree in it share their code.
struct Arithmetic {
  int group;
  bool narrow, centred, biased;
};

// How a run holds its values.
struct Packing {
  int bits;
  bool looked_up;
};

template <Packing P>
MI_INLINE Words read_values(const uint8_t* run, int step, const uint8_t* values) {
  const Words codes = read_step<P.bits, Words>(run, step);
  return P.looked_up ? look_up_bytes(values, codes) : codes;
}

struct BlockOperands {
  const BlockType* type;
  const Stretch::Line* lines;
  const uint8_t* runs;
  int depth;
  const uint8_t* input;
  float* out;  // [rows][32]
  // What to prefetch, and how many bytes of it for each run.
  const uint8_t* ahead;
  size_t pace;
};

template <class D>
MI_INLINE Ints first_products(Words codes, Ints values) {
  if constexpr (requires { D::multiply(codes, values); }) {
    return D::multiply(codes, values);
  } else {
    return D::add(Ints{}, codes, values);
  }
}

// Adds the group that starts at step `first` of a run. The pointers are at the first of its outputs.
template <Arithmetic A, Packing P, int Rows, int Vectors>
MI_INLINE void add_group(const uint8_t* run, int first, const uint8_t* values, const float* line, float centre,
                         const uint8_t* input, float* out) {
  using D = Dot<A.narrow>;
  const auto* info = reinterpret_cast<const SpanInfo*>(input + Rows * A.group);
  Ints sums[Rows][Vectors];
  MI_UNROLL for (int step = 0; step < A.group / 4; ++step) {
    Words w[Vectors];
    MI_UNROLL for (int v = 0; v < Vectors; ++v) {
      w[v] = D::prepare(read_values<P>(run + v * sizeof(Words), first + step, values));
    }
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      const Ints x = splat(load<int32_t>(input + place_of(step, r, Rows)));
      MI_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums[r][v] = step        ? D::add(sums[r][v], w[v], x)
                     : A.centred ? D::add(splat(info[r].start), w[v], x)
                                 : first_products<D>(w[v], x);
      }
    }
    if constexpr (Rows > 1) forget_memory();
  }
  MI_UNROLL for (int v = 0; v < Vectors; ++v) {
    const Floats scale = load<Floats>(line + v * kLanes);
    Floats middle = A.biased ? load<Floats>(line + kPanel + v * kLanes) : Floats{};
    if constexpr (A.centred) middle = fma(scale, splat(centre), middle);
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      float* total = out + r * kPanel + v * kLanes;
      const Floats sum = fma(to_floats(D::finish(sums[r][v])), scale * info[r].scale, load<Floats>(total));
      store(total, A.biased ? fma(middle, splat(info[r].sum), sum) : sum);
    }
    forget_memory();
  }
}

template <Arithmetic A, Packing P, int Rows>
__attribute__((noinline)) MI_SEPARATE_VARIABLES void multiply_stretch(const BlockOperands& operands) {
  constexpr int Vectors = vectors_for(Rows, Dot<A.narrow>::kVectors), kGroups = kRun / A.group;
  auto [type, lines, run, depth, input, out, ahead, pace] = operands;
  const auto centre = float(type->centre);
  const uint8_t* values = type->values;
  for (int k = 0; k < depth; k += kRun) {
    for (const uint8_t* end = ahead + pace; ahead < end; ahead += 64) prefetch_weights(ahead);
    _Pragma("GCC unroll 1") for (int column = 0; column < kPanel; column += Vectors * kLanes) {
      MI_UNROLL for (int g = 0; g < kGroups; ++g) {
        add_group<A, P, Rows, Vectors>(run + 4 * column, g * A.group / 4, values, lines[g].scale + column, centre,
                                       input + g * span_bytes(A.group, Rows), out + column);
      }
    }
    lines += kGroups;
    run += P.bits * kStepBytes;
    input += kGroups * span_bytes(A.group, Rows);
  }
}

template <Packing P>
void unpack_runs(const uint8_t* run, int depth, const uint8_t* values, uint32_t (*__restrict steps)[kPanel]) {
  for (int k = 0; k < depth; k += kRun, run += P.bits * kStepBytes, steps += kSteps) {
    for (int column = 0; column < kPanel; column += kLanes) {
      MI_UNROLL for (int step = 0; step < kSteps; ++step) {
        store(steps[step] + column, read_values<P>(run + 4 * column, step, values));
      }
    }
  }
}

// So many rows multiply straight from the codes. More share one unpacking.
constexpr int kDirectRows = 2;

using MultiplyStretch = void (*)(const BlockOperands&);

struct BlockKernels {
  const uint8_t* (*read_lines)(const uint8_t* fields, int count, Stretch::Line* lines);
  void (*unpack)(const uint8_t* run, int depth, const uint8_t* values, uint32_t (*steps)[kPanel]);
  // By the number of rows, from 1.
  MultiplyStretch direct[kDirectRows], unpacked[kRowBlock];
};

template <Coding C>
constexpr BlockKernels block_kernels() {
  constexpr BlockType type = kBlockTypes[int(C)];
  constexpr Arithmetic A{type.group, type.centre < kCentre<false>, type.centre > 0, type.biased};
  constexpr Packing P{type.bits, type.values != nullptr}, Bytes{8, false};
  // The centred products of half a group must fit 16 bits.
  static_assert(!A.narrow || (type.centre ? type.centre : 1 << type.bits) * type.group <= 512);
  return {read_lines<C>,
          unpack_runs<P>,
          {multiply_stretch<A, P, 1>, multiply_stretch<A, P, 2>},
          {multiply_stretch<A, Bytes, 1>, multiply_stretch<A, Bytes, 2>, multiply_stretch<A, Bytes, 3>,
           multiply_stretch<A, Bytes, 4>, multiply_stretch<A, Bytes, 5>, multiply_stretch<A, Bytes, 6>}};
}

template <int... Index>
const BlockKernels& kernels_of(Coding coding, std::integer_sequence<int, Index...>) {
  static constexpr BlockKernels all[] = {block_kernels<Coding(Index)>()...};
  return all[int(coding)];
}

// A panel's type, with its kernels.
struct Blocks {
  explicit Blocks(Format format)
      : type(kBlockTypes[int(format.coding)]),
        kernels(kernels_of(format.coding, std::make_integer_sequence<int, int(Coding::affine)>())),
        stretch_bytes(kStretch / type.weights * field_bytes(type) + kStretch / kRun * type.bits * kStepBytes) {}

  const BlockType& type;
  const BlockKernels& kernels;
  const size_t stretch_bytes;
};

void multiply_blocks(const Panel& panel, const uint8_t* input, int rows, float* out, uint8_t* scratch) {
  static_assert(sizeof(Stretch) <= kProductScratch);
  const auto [type, kernels, stretch_bytes] = Blocks(panel.format);
  Stretch& stretch = *reinterpret_cast<Stretch*>(scratch);
  const size_t row_bytes = panel.depth / type.group * span_bytes(type.group, 1);
  const size_t stretch_input = kStretch / type.group * span_bytes(type.group, 1);
  // The blocks of rows share the prefetching of the next stretch.
  const size_t runs = kStretch / kRun, shares = runs * ((rows + kRowBlock - 1) / kRowBlock);
  const size_t pace = (stretch_bytes + 64 * shares - 1) / (64 * shares) * 64;

  const uint8_t* fields = panel.data;
  for (int k = 0; k < panel.depth; k += kStretch, fields += stretch_bytes) {
    const int depth = lesser(kStretch, panel.depth - k);
    const uint8_t* codes = kernels.read_lines(fields, depth, stretch.lines);
    const size_t at = k / kStretch * stretch_input;
    if (rows <= kDirectRows) {
      kernels.direct[rows - 1](
          {&type, stretch.lines, codes, depth, input + at * rows, out, fields + stretch_bytes, pace});
      continue;
    }
    if (type.bits < 8) {
      kernels.unpack(codes, depth, type.values, stretch.steps);
      codes = reinterpret_cast<const uint8_t*>(stretch.steps);
    }
    size_t fetched = 0;
    for (int row = 0; row < rows; row += kRowBlock, fetched += runs * pace) {
      const int block = lesser(kRowBlock, rows - row);
      kernels.unpacked[block - 1]({&type, stretch.lines, codes, depth, input + row * row_bytes + at * block,
                                   out + row * kPanel, fields + stretch_bytes + fetched,
                                   fetched < stretch_bytes ? pace : 0});
    }
  }
}

void unpack_stretch(const Panel& panel, int first, Stretch& out) {
  const auto [type, kernels, stretch_bytes] = Blocks(panel.format);
  const int depth = lesser(kStretch, panel.depth - first);
  const uint8_t* codes = kernels.read_lines(panel.data + first / kStretch * stretch_bytes, depth, out.lines);
  kernels.unpack(codes, depth, type.values, out.steps);
}

void expand_blocks(const Panel& panel, int first, float* out) {
  const BlockType& type = kBlockTypes[int(panel.format.coding)];
  Stretch stretch;
  unpack_stretch(panel, first, stretch);
  const Stretch::Line* line = stretch.lines;
  for (int start = 0; start < lesser(kStretch, panel.depth - first); start += type.group, ++line) {
    for (int column = 0; column < kPanel; column += kLanes) {
      const Floats scale = load<Floats>(line->scale + column);
      const Floats bias = type.biased ? load<Floats>(line->bias + column) : scale * float(-type.centre);
      for (int k = start; k < start + type.group; ++k) {
        const Words values = load<Words>(stretch.steps[k / 4] + column) >> (k % 4 * 8) & 0xFF;
        store(out + k * kPanel + column, fma(to_floats((Ints)values), scale, bias));
      }
    }
  }
}

}  // namespace
}  // namespace mi::cpu
