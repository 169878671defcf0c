#include "cpu/matrix.h"

#include <algorithm>
#include <cstring>

#include "cpu/blocks.h"
#include "cpu/trellis.h"

namespace mi::cpu {
namespace {

constexpr int kMaxGroup = 128;

// One group of a panel, with a byte for each code.
struct alignas(64) Group {
  uint32_t steps[kMaxGroup / 4][kPanel];
  uint8_t header[2 * kPanel * sizeof(float)];
};

size_t header_bytes(Format format) { return 2 * kPanel * size_of(format.real); }
size_t group_bytes(Format format) { return header_bytes(format) + size_t(format.group) * format.bits * kPanel / 8; }

template <class T>
void transpose(const Rows& rows, uint8_t* panel) {
  // In stretches, so that the part of the panel being written stays in the first-level cache.
  constexpr int kStretch = 64;
  const auto* in = reinterpret_cast<const T*>(rows.weights);
  auto* out = reinterpret_cast<T*>(panel);
  for (int first = 0; first < rows.inputs; first += kStretch) {
    const int end = std::min(first + kStretch, rows.inputs);
    for (size_t row = 0; row < size_t(rows.count); ++row) {
      for (size_t k = first; k < size_t(end); ++k) out[k * kPanel + row] = in[row * rows.inputs + k];
    }
  }
}

void copy_real(Real real, const uint8_t* from, uint8_t* to) {
  real == Real::f32 ? std::memcpy(to, from, 4) : std::memcpy(to, from, 2);
}

// Calls visit(place in the rows, place in the header) for each scale and bias of group `index`.
template <class Visit>
void each_scale(const Rows& rows, int index, uint8_t* header, Visit visit) {
  const size_t width = size_of(rows.format.real), stride = scale_row_bytes(rows.inputs, rows.format);
  for (int row = 0; row < rows.count; ++row) {
    visit(rows.scales + row * stride + index * width, header + row * width);
    visit(rows.biases + row * stride + index * width, header + (kPanel + row) * width);
  }
}

// Four codes of the stream, one to a byte.
template <int Bits>
uint32_t spread_bits(uint32_t stream) {
  if constexpr (Bits == 8) return stream;
  constexpr uint32_t pair = (1u << 2 * (Bits % 8)) - 1, code = 0x00010001u * ((1u << Bits) - 1);
  const uint32_t pairs = (stream & pair) | (stream >> 2 * Bits & pair) << 16;
  return (pairs & code) | (pairs >> Bits & code) << 8;
}

template <int Bits>
void read_codes(const Rows& rows, int index, Group& group) {
  const size_t stride = weight_row_bytes(rows.inputs, rows.format);
  const uint8_t* in = rows.weights + size_t(index) * rows.format.group * Bits / 8;
  for (int run = 0; run < rows.format.group / kRun; ++run, in += 4 * Bits) {
    // A run is `Bits` words of each row. Once they stand side by side, the compiler vectorises the rest.
    uint32_t words[Bits + 1][kPanel] = {};
    for (int row = 0; row < rows.count; ++row) {
      for (int word = 0; word < Bits; ++word) std::memcpy(&words[word][row], in + row * stride + 4 * word, 4);
    }
#pragma GCC unroll 8
    for (int step = 0; step < kSteps; ++step) {
      const int word = step * 4 * Bits / 32, shift = step * 4 * Bits % 32;
      for (int row = 0; row < kPanel; ++row) {
        const uint32_t spill = shift + 4 * Bits > 32 ? words[word + 1][row] << (32 - shift) % 32 : 0;
        group.steps[run * kSteps + step][row] = spread_bits<Bits>(words[word][row] >> shift | spill);
      }
    }
  }
}

void read_group(const Rows& rows, int index, Group& group) {
  constexpr void (*readers[])(const Rows&, int, Group&) = {read_codes<2>, read_codes<3>, read_codes<4>, read_codes<5>,
                                                           read_codes<6>, nullptr,       read_codes<8>};
  readers[rows.format.bits - 2](rows, index, group);
  each_scale(rows, index, group.header, [&](auto* stored, auto* own) { copy_real(rows.format.real, stored, own); });
}

template <class Scale>
void pack_four_bits(const Kernels& kernels, const Rows& rows, uint8_t* panel) {
  const size_t group = rows.format.group, groups = rows.inputs / group, bytes = group_bytes(rows.format);
  for (size_t index = 0; index < groups; ++index, panel += bytes) {
    uint8_t* out = panel;
    for (const uint8_t* part : {rows.scales, rows.biases}) {
      for (size_t row = 0; row < kPanel; ++row, out += sizeof(Scale))
        std::memcpy(out, part + (row * groups + index) * sizeof(Scale), sizeof(Scale));
    }
    kernels.pack_nibbles(rows.weights + index * group / 2, rows.inputs / 2, int(group / kRun), out);
  }
}

void write_group(Group& group, int index, const Rows& rows) {
  const int bits = rows.format.bits;
  const size_t stride = weight_row_bytes(rows.inputs, rows.format);
  for (int row = 0; row < rows.count; ++row) {
    uint8_t* out = rows.weights + row * stride + size_t(index) * rows.format.group * bits / 8;
    for (int step = 0; step < rows.format.group / 4; step += 2) {
      const uint64_t codes = group.steps[step][row] | uint64_t(group.steps[step + 1][row]) << 32;
      uint64_t stream = 0;
      for (int i = 0; i < 8; ++i) stream |= (codes >> 8 * i & 0xFF) << bits * i;
      for (int i = 0; i < bits; ++i) *out++ = uint8_t(stream >> 8 * i);
    }
  }
  each_scale(rows, index, group.header, [&](auto* stored, auto* own) { copy_real(rows.format.real, own, stored); });
}

void fit_group(const Kernels& kernels, const Rows& rows, int index, Format format, const float* importance,
               Group& group) {
  alignas(64) float weights[kMaxGroup][kPanel], line[kMaxGroup];
  const size_t first = size_t(index) * format.group, width = size_of(rows.format.real);
  if (rows.count < kPanel) std::memset(weights, 0, sizeof weights);
  for (size_t row = 0; row < size_t(rows.count); ++row) {
    kernels.widen(rows.format.real, rows.weights + (row * rows.inputs + first) * width, format.group, line);
    for (int k = 0; k < format.group; ++k) weights[k][row] = line[k];
  }
  if (!importance) std::fill_n(line, format.group, 1.0f);
  kernels.fit(&weights[0][0], importance ? importance + first : line, format, &group.steps[0][0], group.header);
}

// The header that all the groups of a uniform panel have.
void fit_uniform(const Kernels& kernels, const Rows& rows, Real real, uint8_t* header) {
  std::vector<float> weights(rows.inputs);
  float scales[kPanel] = {};
  for (size_t row = 0; row < size_t(rows.count); ++row) {
    kernels.widen(rows.format.real, rows.weights + row * weight_row_bytes(rows.inputs, rows.format), rows.inputs,
                  weights.data());
    // A NaN among the weights must reach the outputs.
    for (const float weight : weights) scales[row] = std::max(scales[row], std::abs(weight) / 127) + weight * 0;
  }
  kernels.narrow(real, scales, kPanel, header);
  kernels.widen(real, header, kPanel, scales);
  for (float& scale : scales) scale *= -128;
  kernels.narrow(real, scales, kPanel, header + kPanel * size_of(real));
}

// Calls visit(panel, the first of its rows, how many) for a packed copy of the rows.
template <class Visit>
void each_panel(const Kernels& kernels, const Rows& rows, Visit visit) {
  PackedMatrix packed{rows.count, rows.inputs, rows.format};
  std::vector<uint8_t> memory(packed.bytes());
  pack_panel(kernels, rows, rows.format, nullptr, packed.data = memory.data());
  for (int first = 0; first < rows.count; first += kPanel)
    visit(packed.panel(first / kPanel), first, std::min(kPanel, rows.count - first));
}

// A group of blocks is an affine one, with its values as the codes.
void rewrite_stretch(const Kernels& kernels, const Panel& panel, int first, const Rows& out) {
  const BlockType& type = *block_type(panel.format.coding);
  Stretch stretch;
  kernels.unpack_stretch(panel, first, stretch);
  for (int k = 0; k < std::min(kStretch, panel.depth - first); k += kRun) {
    Stretch::Line& line = stretch.lines[k / kRun];
    for (int i = 0; !type.biased && i < kPanel; ++i) line.bias[i] = line.scale[i] * float(-type.centre);
    Group group;
    kernels.narrow(out.format.real, line.scale, kPanel, group.header);
    kernels.narrow(out.format.real, line.bias, kPanel, group.header + kPanel * size_of(out.format.real));
    std::memcpy(group.steps, stretch.steps[k / 4], kSteps * kStepBytes);
    write_group(group, (first + k) / kRun, out);
  }
}

void refit_stretch(const Kernels& kernels, const Panel& panel, int first, const Rows& out) {
  alignas(64) float weights[kStretch][kPanel], even[kRun];
  std::fill_n(even, kRun, 1.0f);
  kernels.expand_stretch(panel, first, weights[0]);
  for (int k = 0; k < std::min(kStretch, panel.depth - first); k += kRun) {
    Group group;
    kernels.fit(weights[k], even, out.format, group.steps[0], group.header);
    write_group(group, (first + k) / kRun, out);
  }
}

// Each input is a row of one ring, so its importance has nothing to be weighed against.
void quantize_transposed(const Kernels& kernels, const Rows& floats, const Rows& out) {
  const size_t width = size_of(floats.format.real), inputs = floats.inputs;
  const std::vector<float> even(kRing, 1);
  for (size_t k = 0; k < inputs; ++k) {
    uint8_t stored[kRing * sizeof(float)];
    for (size_t row = 0; row < kRing; ++row)
      copy_real(floats.format.real, floats.weights + (row * inputs + k) * width, stored + row * width);
    float column[kRing];
    kernels.widen(floats.format.real, stored, kRing, column);
    quantize_trellis(kernels, column, even.data(), kRing, out.format.bits,
                     out.weights + k * kRing / 8 * out.format.bits, out.scales + 2 * k);
  }
}

}  // namespace

Format format_of(Coding coding, int bits) {
  const Real real = is_microscaled(coding) || coding == Coding::gguf_mxfp4 ? Real::bf16 : Real::f32;
  if (const BlockType* type = block_type(coding)) return {type->bits, type->group, real, 0, coding};
  return is_trellis(coding) ? Format{bits, kRing, real, 0, coding} : Format{8, kRun, real, 0, coding};
}

size_t weight_row_bytes(int inputs, Format format) {
  if (const BlockType* type = block_type(format.coding)) return size_t(inputs) / type->weights * type->bytes;
  return format.bits ? size_t(inputs) * format.bits / 8 : inputs * size_of(format.real);
}

size_t scale_row_bytes(int inputs, Format format) {
  if (format.coding == Coding::trellis) return 2;
  if (format.coding == Coding::transposed_trellis) return ceil_div(size_t(inputs) * 2, kRing);
  return is_microscaled(format.coding) ? inputs / format.group : bias_row_bytes(inputs, format);
}

size_t bias_row_bytes(int inputs, Format format) {
  return format.bits && format.coding == Coding::affine ? inputs / format.group * size_of(format.real) : 0;
}

size_t row_bytes(int inputs, Format format) {
  return weight_row_bytes(inputs, format) + scale_row_bytes(inputs, format) + bias_row_bytes(inputs, format);
}

Rows rows_in(std::vector<uint8_t>& buffer, int count, int inputs, Format format) {
  buffer.resize(std::max(buffer.size(), count * row_bytes(inputs, format)));
  uint8_t* scales = buffer.data() + count * weight_row_bytes(inputs, format);
  return {count, inputs, format, buffer.data(), scales, scales + count * scale_row_bytes(inputs, format)};
}

Rows part_of(Rows rows, size_t first, int count) {
  rows.count = count;
  rows.weights += first * weight_row_bytes(rows.inputs, rows.format);
  rows.scales += first * scale_row_bytes(rows.inputs, rows.format);
  rows.biases += first * bias_row_bytes(rows.inputs, rows.format);
  return rows;
}

size_t PackedMatrix::panel_bytes() const {
  const size_t place = format.coding == Coding::transposed_trellis ? sizeof(BandPlace) : 0;
  return round_up(kPanel * row_bytes(inputs, format) + place, 64);
}

void pack_panel(const Kernels& kernels, const Rows& rows, Format format, const float* importance, uint8_t* panel) {
  if (block_type(format.coding)) return pack_blocks(kernels, rows, panel);
  if (format.coding == Coding::mxfp8) return pack_mxfp8(rows, panel);
  if (format.coding == Coding::trellis) return pack_trellis(rows, panel);
  if (format.coding == Coding::transposed_trellis) return pack_transposed_trellis(rows, panel);
  if (format.bits == 0) {
    return format.real == Real::f32 ? transpose<uint32_t>(rows, panel) : transpose<uint16_t>(rows, panel);
  }
  if (rows.format.bits == 4 && rows.count == kPanel)
    return (format.real == Real::f32 ? pack_four_bits<uint32_t> : pack_four_bits<uint16_t>)(kernels, rows, panel);
  Group group{};
  if (format.uniform) fit_uniform(kernels, rows, format.real, group.header);
  for (int index = 0; index < rows.inputs / format.group; ++index, panel += group_bytes(format)) {
    rows.format.bits ? read_group(rows, index, group) : fit_group(kernels, rows, index, format, importance, group);
    std::memcpy(panel, group.header, header_bytes(format));
    kernels.pack(&group.steps[0][0], format.group / kRun, format.bits, panel + header_bytes(format));
  }
}

void decode_rows(const Kernels& kernels, const Rows& rows, float* out) {
  if (!rows.format.bits) return kernels.widen(rows.format.real, rows.weights, size_t(rows.count) * rows.inputs, out);
  const size_t inputs = rows.inputs;
  each_panel(kernels, rows, [&](const Panel& panel, int first, int count) {
    if (rows.format.coding == Coding::affine) {
      for (int row = 0; row < count; ++row) kernels.gather(panel, row, out + (first + row) * inputs);
      return;
    }
    alignas(64) float weights[kStretch][kPanel];
    for (size_t k = 0; k < inputs; ++k) {
      if (k % kStretch == 0) kernels.expand_stretch(panel, int(k), weights[0]);
      for (int row = 0; row < count; ++row) out[(first + row) * inputs + k] = weights[k % kStretch][row];
    }
  });
}

void quantize_rows(const Kernels& kernels, const Rows& floats, const float* importance, const Rows& out) {
  if (out.format.coding == Coding::transposed_trellis) return quantize_transposed(kernels, floats, out);
  if (out.format.coding == Coding::affine) {
    Group group;
    if (out.format.uniform) fit_uniform(kernels, floats, out.format.real, group.header);
    for (int index = 0; index < floats.inputs / out.format.group; ++index) {
      fit_group(kernels, floats, index, out.format, importance, group);
      write_group(group, index, out);
    }
    return;
  }
  std::vector<float> weights(floats.inputs), even(floats.inputs, 1);
  if (!importance) importance = even.data();
  for (int row = 0; row < floats.count; ++row) {
    decode_rows(kernels, part_of(floats, row, 1), weights.data());
    const Rows own = part_of(out, row, 1);
    out.format.coding == Coding::mxfp4
        ? quantize_mxfp4(weights.data(), importance, own.inputs, own.weights, own.scales)
        : quantize_trellis(kernels, weights.data(), importance, own.inputs, own.format.bits, own.weights, own.scales);
  }
}

Format mlx_format(Format format, Real real) {
  if (format.coding == Coding::affine || is_microscaled(format.coding)) return format;
  if (format.coding == Coding::gguf_mxfp4) return format_of(Coding::mxfp4);
  return {format.group == kRun && !block_type(format.coding)->values ? format.bits : 8, kRun, real};
}

void convert_rows(const Kernels& kernels, const Rows& rows, const Rows& out) {
  if (rows.format.coding == Coding::gguf_mxfp4) return reorder_mxfp4(rows, out);
  if (rows.format.coding == out.format.coding) {
    std::copy_n(rows.weights, rows.count * weight_row_bytes(rows.inputs, rows.format), out.weights);
    std::copy_n(rows.scales, rows.count * scale_row_bytes(rows.inputs, rows.format), out.scales);
    std::copy_n(rows.biases, rows.count * bias_row_bytes(rows.inputs, rows.format), out.biases);
    return;
  }
  each_panel(kernels, rows, [&](const Panel& panel, int row, int count) {
    for (int first = 0; first < rows.inputs; first += kStretch)
      (rows.format.group == kRun ? rewrite_stretch : refit_stretch)(kernels, panel, first, part_of(out, row, count));
  });
}

}  // namespace mi::cpu
