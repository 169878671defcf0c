#pragma once

// Turns one panel of a page's codes into floats, which stay in the first-level cache. cpu/kernels.h has the layout.

#include "cpu/kernels/dispatch.h"
#include "cpu/kernels/elementwise.h"
#include "cpu/kernels/tiling.h"

namespace mi::cpu {
namespace {

// The last word of a panel of values may hold codes past the page's end.
constexpr int kUnpackedDepth = kMaxHeadDim;
static_assert(kUnpackedDepth >= kPage + 32);

template <int Bits>
MI_INLINE Ints code_of(Words word, int index) {
  return (Ints)(word >> (index * Bits) & ((1u << Bits) - 1));
}

MI_INLINE void prefetch_row(const uint8_t* ahead) {
  prefetch(ahead);
  prefetch(ahead + 64);
}

template <int Bits>
void unpack_keys(const Page& page, int panel, const uint8_t* ahead, float* out) {
  const Panels& keys = page.layout->keys;
  const uint8_t *words = page.data + panel * keys.panel_bytes,
                *scales = page.data + keys.scales_at + 2 * panel * kPanel;
  for (int first = 0; first < page.layout->dim; first += keys.group, scales += 4 * kPage) {
    Floats scale[kPanelVectors], bias[kPanelVectors];
    MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
      scale[v] = from_f16(load<Halves>(scales + 2 * v * kLanes));
      bias[v] = from_f16(load<Halves>(scales + 2 * (kPage + v * kLanes)));
    }
    for (int d = 0, group = keys.group; d < group;
         d += 32 / Bits, words += kStepBytes, ahead += kStepBytes, out += 32 / Bits * kPanel) {
      prefetch_row(ahead);
      MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        const auto word = load<Words>(words + v * sizeof(Words));
        MI_UNROLL for (int i = 0; i < 32 / Bits; ++i) {
          store(out + i * kPanel + v * kLanes, fma(to_floats(code_of<Bits>(word, i)), scale[v], bias[v]));
        }
      }
    }
  }
}

template <int Bits>
void unpack_values(const Page& page, int panel, int positions, const uint8_t* ahead, float* out) {
  constexpr int kTerms = Bits == 3 ? 1 : 2;
  const Panels& values = page.layout->values;
  alignas(64) float terms[kTerms * kPage + 32];
  widen(Real::f16, page.data + values.scales_at + 2 * kTerms * kPage * (panel * kPanel / values.group), kTerms * kPage,
        terms);
  store(terms + kTerms * kPage, Floats{});
  const uint8_t* words = page.data + values.at + panel * values.panel_bytes;
  for (int first = 0; first < positions; first += 32 / Bits, words += kStepBytes, ahead += kStepBytes) {
    prefetch_row(ahead);
    Words word[kPanelVectors];
    MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) word[v] = load<Words>(words + v * sizeof(Words));
    MI_UNROLL for (int i = 0; i < 32 / Bits; ++i, out += kPanel) {
      const Floats scale = splat(terms[first + i]);
      MI_UNROLL for (int v = 0; v < kPanelVectors; ++v) {
        if constexpr (Bits == 3) {
          store(out + v * kLanes, look_up(kLevels, code_of<Bits>(word[v], i)) * scale);
        } else {
          store(out + v * kLanes, fma(to_floats(code_of<Bits>(word[v], i)), scale, splat(terms[kPage + first + i])));
        }
      }
    }
  }
}

}  // namespace
}  // namespace mi::cpu
