#pragma once

// Weights that are decoded to floats: mxfp8 and the trellis. An output is the same chain of multiply-adds whether a few
// rows take each weight as it is decoded, or many share an expanded stretch.
//
// A decoder is made for one stretch. For two vectors of outputs it calls visit(input, vector, weights), input by input.

#include "cpu/kernels/block_fields.h"
#include "cpu/kernels/float_product.h"

namespace mi::cpu {
namespace {

constexpr int kDecodedVectors = 2;

class Mxfp8Decoder {
 public:
  Mxfp8Decoder(const Panel& panel, int first, int count)
      : data_(panel.data + first / kRun * kGroupBytes), count_(count) {}

  template <class Visit>
  MI_INLINE void decode(int column, Visit visit) const {
    const uint8_t* group = data_ + column;
    for (int first = 0; first < count_; first += kRun, group += kGroupBytes) {
      Floats scales[kDecodedVectors];
      MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) scales[v] =
          half_of_e8m0(from_bytes(group + v * kLanes)) * 512;
      _Pragma("GCC unroll 2") for (int k = 0; k < kRun; ++k) {
        const uint8_t* codes = group + (k + 1) * kPanel;
        if (k % 2 == 0) prefetch(codes + 4096);
        MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) {
          visit(first + k, v, e4m3_over_256(codes + v * kLanes) * scales[v]);
        }
      }
    }
  }

 private:
  static constexpr size_t kGroupBytes = (kRun + 1) * kPanel;
  const uint8_t* data_;
  int count_;
};

// Of the states in the low bits, before the mean is taken off.
MI_INLINE Floats trellis_values(Words states) {
  return to_floats(sum_bytes((states & ((1 << kStateBits) - 1)) * kTrellisMultiplier + kTrellisIncrement));
}

class TrellisDecoder {
 public:
  TrellisDecoder(const Panel& panel, int first, int)
      : scales_(panel.data),
        ring_(panel.data + 2 * kPanel + first / kRun * panel.format.bits * kStepBytes),
        bits_(panel.format.bits) {}

  template <class Visit>
  MI_INLINE void decode(int column, Visit visit) const {
    const int bits = bits_, words = kRing / 32 * bits;
    const uint8_t* ring = ring_ + 4 * column;
    Floats scales[kDecodedVectors], biases[kDecodedVectors];
    MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) {
      scales[v] = from_f16(load<Halves>(scales_ + 2 * (column + v * kLanes))) / kTrellisDeviation;
      biases[v] = scales[v] * -kTrellisMean;
    }
    // The states of four weights lie within 32 bits.
    for (int first = 0; first < kRing; first += 4) {
      const unsigned at = (kRing - 4 - first) * bits, word = at / 32, next = int(word) + 1 == words ? 0 : word + 1;
      prefetch(ring + (words + word) * kStepBytes);
      Words windows[kDecodedVectors];
      MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) {
        const auto word_at = [&](size_t index) { return load<Words>(ring + index * kStepBytes + v * sizeof(Words)); };
        windows[v] = word_at(word) >> at % 32 | word_at(next) << 1 << (31 - at % 32);
      }
      MI_UNROLL for (int i = 0; i < 4; ++i) {
        MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) {
          visit(first + i, v, fma(trellis_values(windows[v] >> (3 - i) * bits), scales[v], biases[v]));
        }
      }
    }
  }

 private:
  const uint8_t *scales_, *ring_;
  int bits_;
};

// The states of a panel's last outputs reach into the words of the panel before it.
class TransposedTrellisDecoder {
 public:
  TransposedTrellisDecoder(const Panel& panel, int first, int count) : bits_(panel.format.bits), count_(count) {
    const auto place = load<BandPlace>(panel.data);
    const size_t width = 4 * bits_, share = panel.depth / kBandPanels;
    const auto words_of = [&](size_t index) {
      return panel.data - place.index * place.panel_bytes + index % kBandPanels * place.panel_bytes + sizeof place;
    };
    uint16_t halves[kStretch];
    for (size_t k = first, end = first + count, some; k < end; k += some) {
      some = lesser(share - k % share, end - k);
      __builtin_memcpy(halves + k - first, words_of(k / share) + panel.depth * width + 2 * (k % share), 2 * some);
    }
    for (int k = 0; k < count; k += kLanes) {
      const Floats scale = from_f16(load<Halves>(halves + k)) / kTrellisDeviation;
      store(scales_ + k, scale);
      store(biases_ + k, scale * -kTrellisMean);
    }
    const uint8_t* own = words_of(place.index) + first * width;
    const uint8_t* before = words_of(place.index + kBandPanels - 1) + first * width;
    with_one_of<3, 2, 4>(bits_, [&](auto b) {
      for (int k = 0; k < count; ++k, own += width, before += width) {
        __builtin_memcpy(windows_[k], own, 4 * b.value);
        __builtin_memcpy(windows_[k] + 4 * b.value, before, 4);
      }
    });
  }

  template <class Visit>
  MI_INLINE void decode(int column, Visit visit) const {
    Words lanes, bytes[kDecodedVectors], shifts[kDecodedVectors];
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane;
    size_t starts[kDecodedVectors];
    MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) {
      const unsigned lowest = (kPanel - column - (v + 1) * kLanes) * bits_;
      const Words at = (kLanes - 1 - lanes) * bits_ + lowest % 8;
      starts[v] = lowest / 8;
      bytes[v] = at / 8 * 0x01010101 + 0x02020100;
      shifts[v] = at % 8;
    }
    for (int k = 0; k < count_; ++k) {
      MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) {
        const Words states = look_up_bytes(windows_[k] + starts[v], bytes[v]) >> shifts[v];
        visit(k, v, fma(trellis_values(states), splat(scales_[k]), splat(biases_[k])));
      }
    }
  }

 private:
  // A lookup loads 16 bytes from as far in as byte 14, and uses only those that are set.
  alignas(64) uint8_t windows_[kStretch][32];
  float scales_[kStretch], biases_[kStretch];
  int bits_, count_;
};

template <class Body>
MI_INLINE void with_decoder(const Panel& panel, int first, Body body) {
  const int count = lesser(kStretch, panel.depth - first);
  if (panel.format.coding == Coding::mxfp8) return body(Mxfp8Decoder(panel, first, count));
  if (panel.format.coding == Coding::trellis) return body(TrellisDecoder(panel, first, count));
  body(TransposedTrellisDecoder(panel, first, count));
}

void expand_decoded(const Panel& panel, int first, float* __restrict out) {
  with_decoder(panel, first, [&](const auto& decoder) {
    for (int column = 0; column < kPanel; column += kDecodedVectors * kLanes) {
      decoder.decode(column, [at = out + column](int k, int v, Floats w) { store(at + k * kPanel + v * kLanes, w); });
    }
  });
}

template <int Rows, class Decoder>
__attribute__((noinline)) void multiply_as_decoded(const Decoder& decoder, const float* x, size_t stride, float* out) {
  for (int column = 0; column < kPanel; column += kDecodedVectors * kLanes) {
    Floats sums[Rows][kDecodedVectors];
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) sums[r][v] =
          load<Floats>(out + r * kPanel + column + v * kLanes);
    }
    decoder.decode(column, [&](int k, int v, Floats w) {
      MI_UNROLL for (int r = 0; r < Rows; ++r) sums[r][v] = fma(splat(x[r * stride + k]), w, sums[r][v]);
    });
    MI_UNROLL for (int r = 0; r < Rows; ++r) {
      MI_UNROLL for (int v = 0; v < kDecodedVectors; ++v) store(out + r * kPanel + column + v * kLanes, sums[r][v]);
    }
  }
}

void multiply_decoded(const Panel& panel, const float* input, int rows, float* out, uint8_t* scratch) {
  static_assert(kStretch == kFloatChunk && kStretch == kRing);
  for (int k = 0; k < panel.depth; k += kStretch) {
    const int count = lesser(kStretch, panel.depth - k);
    if (rows > 3) {
      expand_decoded(panel, k, reinterpret_cast<float*>(scratch));
      multiply_widened(scratch, k, count, input, panel.depth, rows, out, nullptr, 0);
      continue;
    }
    with_decoder(panel, k, [&](const auto& decoder) {
      with_one_of<1, 2, 3>(rows, [&](auto n) { multiply_as_decoded<n.value>(decoder, input + k * rows, count, out); });
    });
  }
}

}  // namespace
}  // namespace mi::cpu
