#pragma once

// Viterbi's search for a ring of the trellis. From one weight to the next, the state moves up by `Bits` and takes new
// low bits. What the two states share is their link.

#include "cpu/kernels/dispatch.h"
#include "cpu/kernels/elementwise.h"

namespace mi::cpu {
namespace {

struct alignas(64) StateValues {
  constexpr StateValues() {
    for (uint32_t state = 0; state < 1 << kStateBits; ++state) {
      const uint32_t x = state * kTrellisMultiplier + kTrellisIncrement;
      of[state] = (float((x & 255) + (x >> 8 & 255) + (x >> 16 & 255) + (x >> 24)) - kTrellisMean) / kTrellisDeviation;
    }
  }
  float of[1 << kStateBits] = {};
};
constexpr StateValues kStateValues;

template <int Bits>
class RingSearch {
 public:
  RingSearch(const float* weights, const float* importance, float* scratch)
      : weights_(weights), importance_(importance), costs_(reinterpret_cast<float (*)[kLinks]>(scratch)) {}

  // A ring must end in the link that it starts from. Trying them all would be exact; the one that a free path takes
  // across the seam is nearly as good.
  void run(int* states) {
    constexpr int kMargin = 24;
    for (float& cost : costs_[0]) cost = 0;
    advance(kRing - kMargin, 2 * kMargin);
    int best = 0;
    for (int link = 0; link < kLinks; ++link)
      best = costs_[2 * kMargin][link] < costs_[2 * kMargin][best] ? link : best;
    trace(kRing - kMargin, 2 * kMargin, best, states);
    const int seam = states[kMargin] >> Bits;

    for (float& cost : costs_[0]) cost = kInfinity;
    costs_[0][seam] = 0;
    advance(0, kRing);
    trace(0, kRing, seam, states);
  }

 private:
  static constexpr int kLinks = 1 << (kStateBits - Bits), kBranches = 1 << Bits;

  // The error of a value, less the part that all values share, is (square * value + linear) * value.
  struct Error {
    float square, linear;
  };
  Error error_at(int t) const { return {importance_[t % kRing], -2 * importance_[t % kRing] * weights_[t % kRing]}; }

  // costs_[i][link] becomes the least cost of i weights from `first` on that end in that link.
  void advance(int first, int count) {
    Ints lanes;
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = lane >> Bits;
    for (int i = 0; i < count; ++i) {
      const Error error = error_at(first + i);
      const Floats square = splat(error.square), linear = splat(error.linear);
      for (int link = 0; link < kLinks; link += kLanes) {
        Floats least[2];
        MI_UNROLL for (int branch = 0; branch < kBranches; ++branch) {
          const int state = branch * kLinks + link;
          const float* from = costs_[i] + (state >> Bits);
          const Floats before =
              kBranches >= kLanes ? splat(*from) : look_up(*reinterpret_cast<const float (*)[8]>(from), lanes);
          const Floats value = load<Floats>(kStateValues.of + state);
          const Floats cost = fma(fma(square, value, linear), value, before);
          least[branch % 2] = branch < 2 ? cost : lesser(least[branch % 2], cost);
        }
        store(costs_[i + 1] + link, lesser(least[0], least[1]));
      }
    }
  }

  void trace(int first, int count, int link, int* states) const {
    for (int i = count - 1; i >= 0; link = states[i--] >> Bits) {
      const Error error = error_at(first + i);
      float least = kInfinity;
      states[i] = link;
      for (int state = link; state < 1 << kStateBits; state += kLinks) {
        const float value = kStateValues.of[state];
        const float cost = (error.square * value + error.linear) * value + costs_[i][state >> Bits];
        states[i] = cost < least ? state : states[i];
        least = lesser(cost, least);
      }
    }
  }

  const float *weights_, *importance_;
  float (*costs_)[kLinks];
};

void search_trellis(float* weights, const float* importance, int bits, uint32_t* ring, float* scratch) {
  int states[kRing];
  with_one_of<3, 2, 4>(bits, [&](auto b) { RingSearch<b.value>(weights, importance, scratch).run(states); });
  uint64_t pending = 0;
  for (int t = kRing - 1, held = 0; t >= 0; --t) {
    weights[t] = kStateValues.of[states[t]];
    pending |= uint64_t(states[t] & ((1 << bits) - 1)) << held;
    if ((held += bits) < 32) continue;
    *ring++ = uint32_t(pending);
    pending >>= 32;
    held -= 32;
  }
}

}  // namespace
}  // namespace mi::cpu
