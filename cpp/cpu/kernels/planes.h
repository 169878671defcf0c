#pragma once

// Reads and writes the bit planes of a quantized panel. cpu/kernels.h describes the layout.

#include "cpu/kernels/dispatch.h"
#include "cpu/kernels/elementwise.h"

namespace mi::cpu {
namespace {

constexpr int widest_plane(int bits) { return bits >= 8 ? 8 : bits >= 4 ? 4 : bits >= 2 ? 2 : 1; }
constexpr uint32_t byte_mask(int bits) { return 0x01010101u * ((1u << bits) - 1); }

MI_INLINE size_t header_bytes(Format format) { return size_t(2) * kPanel * bytes_of(format.real); }
MI_INLINE size_t group_bytes(Format f) { return header_bytes(f) + size_t(f.group / kRun) * f.bits * kStepBytes; }

// One step of a run, a code in each byte. `Word` is one output or a vector of them.
template <int Bits, class Word, int Below = 0>
MI_INLINE Word read_step(const uint8_t* run, int step) {
  constexpr int width = widest_plane(Bits), per_word = 8 / width;
  const Word word = load<Word>(run + step / per_word * kStepBytes);
  const int shift = step % per_word * width - Below;
  const Word low = (shift < 0 ? word << -shift : word >> shift) & byte_mask(width) << Below;
  if constexpr (Bits == width) {
    return low;
  } else {
    return low | read_step<Bits - width, Word, Below + width>(run + width * kStepBytes, step);
  }
}

template <int Bits, int Below = 0>
MI_INLINE void write_run(const uint32_t* steps, uint8_t* run) {
  constexpr int width = widest_plane(Bits), per_word = 8 / width;
  MI_UNROLL for (int word = 0; word < width; ++word) {
    Words packed{};
    MI_UNROLL for (int i = 0; i < per_word; ++i) {
      packed |= (load<Words>(steps + (word * per_word + i) * kPanel) >> Below & byte_mask(width)) << (i * width);
    }
    store(run + word * kStepBytes, packed);
  }
  if constexpr (Bits > width) write_run<Bits - width, Below + width>(steps, run + width * kStepBytes);
}

void pack(const uint32_t* steps, int runs, int bits, uint8_t* planes) {
  with_bits(bits, [&](auto b) {
    for (int run = 0; run < runs; ++run, steps += kSteps * kPanel, planes += b.value * kStepBytes) {
      for (int column = 0; column < kPanel; column += kLanes) write_run<b.value>(steps + column, planes + 4 * column);
    }
  });
}

// Rewrites the panel with a byte for each code and float32 scales, so that many rows share the work of unpacking.
template <int Bits>
Panel unpack(const Panel& panel, uint8_t* out) {
  const Panel unpacked{out, panel.depth, {8, panel.format.group, Real::f32}};
  const uint8_t* in = panel.data;
  for (int k = 0; k < panel.depth; k += panel.format.group) {
    widen(panel.format.real, in, 2 * kPanel, reinterpret_cast<float*>(out));
    in += header_bytes(panel.format);
    out += header_bytes(unpacked.format);
    for (int run = 0; run < panel.format.group; run += kRun, in += Bits * kStepBytes, out += kSteps * kStepBytes) {
      for (int at = 0; at < kStepBytes; at += sizeof(Words)) {
        Words steps[kSteps];
        MI_UNROLL for (int step = 0; step < kSteps; ++step) steps[step] = read_step<Bits, Words>(in + at, step);
        MI_UNROLL for (int step = 0; step < kSteps; ++step) store(out + step * kStepBytes + at, steps[step]);
      }
    }
  }
  return unpacked;
}

void gather_affine(const Panel& panel, int column, float* out) {
  const Format format = panel.format;
  const size_t width = bytes_of(format.real);
  const auto real_at = [&](const uint8_t* reals, size_t index) {
    return load_real(format.real, reals + index / kLanes * kLanes * width)[index % kLanes];
  };
  if (format.bits == 0 && format.real == Real::f32) {
    for (size_t k = 0; k < size_t(panel.depth); ++k) out[k] = load<float>(panel.data + (k * kPanel + column) * width);
    return;
  }
  if (format.bits == 0) {
    for (size_t k = 0; k < size_t(panel.depth); ++k) out[k] = real_at(panel.data, k * kPanel + column);
    return;
  }
  with_bits(format.bits, [&](auto b) {
    const uint8_t* in = panel.data;
    for (int k = 0; k < panel.depth; k += format.group) {
      const float scale = real_at(in, column), bias = real_at(in, kPanel + column);
      in += header_bytes(format);
      for (int run = 0; run < format.group; run += kRun, in += b.value * kStepBytes) {
        for (int i = 0; i < kRun; ++i) {
          *out++ = float(read_step<b.value, uint32_t>(in + 4 * column, i / 4) >> (i % 4 * 8) & 0xFF) * scale + bias;
        }
      }
    }
  });
}

}  // namespace
}  // namespace mi::cpu
