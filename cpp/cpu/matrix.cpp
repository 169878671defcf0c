#include "cpu/matrix.h"

#include <algorithm>
#include <cstring>
#include <vector>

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
uint32_t spread(uint32_t stream) {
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
        group.steps[run * kSteps + step][row] = spread<Bits>(words[word][row] >> shift | spill);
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

}  // namespace

size_t weight_row_bytes(int inputs, Format format) {
  return format.bits ? size_t(inputs) * format.bits / 8 : inputs * size_of(format.real);
}

size_t scale_row_bytes(int inputs, Format format) {
  return format.bits ? inputs / format.group * size_of(format.real) : 0;
}

size_t PackedMatrix::panel_bytes() const {
  return kPanel * (weight_row_bytes(inputs, format) + 2 * scale_row_bytes(inputs, format));
}

void pack_panel(const Kernels& kernels, const Rows& rows, Format format, const float* importance, uint8_t* panel) {
  if (format.bits == 0) {
    return format.real == Real::f32 ? transpose<uint32_t>(rows, panel) : transpose<uint16_t>(rows, panel);
  }
  Group group{};
  for (int index = 0; index < rows.inputs / format.group; ++index, panel += group_bytes(format)) {
    rows.format.bits ? read_group(rows, index, group) : fit_group(kernels, rows, index, format, importance, group);
    std::memcpy(panel, group.header, header_bytes(format));
    kernels.pack(&group.steps[0][0], format.group / kRun, format.bits, panel + header_bytes(format));
  }
}

void decode_rows(const Kernels& kernels, const Rows& rows, float* out) {
  if (!rows.format.bits) return kernels.widen(rows.format.real, rows.weights, size_t(rows.count) * rows.inputs, out);
  std::vector<uint8_t> panel(PackedMatrix{kPanel, rows.inputs, rows.format}.bytes());
  pack_panel(kernels, rows, rows.format, nullptr, panel.data());
  for (int row = 0; row < rows.count; ++row, out += rows.inputs)
    kernels.gather({panel.data(), rows.inputs, rows.format}, row, out);
}

void quantize_rows(const Kernels& kernels, const Rows& floats, const float* importance, const Rows& out) {
  Group group;
  for (int index = 0; index < floats.inputs / out.format.group; ++index) {
    fit_group(kernels, floats, index, out.format, importance, group);
    write_group(group, index, out);
  }
}

}  // namespace mi::cpu
