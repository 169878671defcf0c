#pragma once

#include <span>

#include "cpu/kernels.h"

namespace mi::cpu {

// Applied in this order, as transformers does. Temperature 0 is greedy, and the other defaults switch a filter off.
struct Sampling {
  float temperature = 0;
  int top_k = 0;
  float top_p = 1;
  float min_p = 0;
};

// Top-k and top-p find their cut without sorting. A token's key is its distance below the best logit, after the
// temperature, in steps of 2^-17; two histograms, of the keys' high and then their low 11 bits, locate the cut. Tokens
// with the same key stay or go together. Probabilities are integers, so their sums do not depend on the order.
constexpr int kKeyDigits = 2048;
constexpr float kKeysPerNat = 0x1p17f;
constexpr float kLastKey = kKeyDigits * kKeyDigits - 1;
constexpr float kProbabilityUnit = 0x1p30f;

// `uniform` is from 0 up to 1. The result is a valid index even if the logits are not finite.
uint32_t sample(const Kernels& kernels, std::span<const float> logits, const Sampling& sampling, float uniform);

// -Infinity in place of each logit whose bit is not set.
void keep_only(const float* logits, const uint32_t* allowed, std::span<float> out);

float log_sum_exp(const Kernels& kernels, std::span<const float> logits);

// It is empty if it starts at or past its end.
struct Range {
  size_t start, end;
};

// One row of ops::ranged_log_softmax.
void ranged_log_softmax(const Kernels& kernels, const float* logits, const float* bias, Range low, Range high,
                        std::span<float> out);

// The indices of the largest logits, best first.
void top_indices(std::span<const float> logits, std::span<uint32_t> out);

}  // namespace mi::cpu
