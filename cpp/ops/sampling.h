#pragma once

// Choosing tokens, on the device. Logits are float32.

#include "cpu/sampling.h"
#include "ops/backend.h"

namespace mi::ops {

using cpu::Sampling;

// From 0 up to 1, out of 64 random bits.
inline float uniform_of(uint64_t bits) { return float(bits >> 40) * 0x1p-24f; }

// [1, vocab] to a uint32 [1], which is in range even if the logits are not finite. `uniform` is from 0 up to 1.
mx::array sample(const Backend& backend, const mx::array& logits, const Sampling& sampling, float uniform);

// [1, vocab], with -Infinity for each token whose bit is not set. The first is the low bit of the first word.
mx::array only(const Backend& backend, const mx::array& logits, std::span<const uint32_t> allowed);

// [rows, vocab] to [rows]. It is not finite for a row that holds NaN or +Infinity.
mx::array log_sum_exp(const Backend& backend, const mx::array& logits);

// Two ranges of tokens for each row: from `low_starts` up to `split`, and from `high_starts` up to `high_end`.
struct Ranges {
  mx::array low_starts, high_starts;  // uint32 [rows]
  int split, high_end;
};

// The log-probabilities of [rows, vocab] logits plus a [vocab] bias, among the tokens in the ranges. If the high range
// as a whole is likelier than the best token of the low one, it alone counts.
mx::array ranged_log_softmax(const Backend& backend, const mx::array& logits, const mx::array& bias,
                             const Ranges& ranges);

// [1, vocab] to the uint32 [count] best tokens, best first. `count` is from 1 to the vocabulary's size.
mx::array top_tokens(const Backend& backend, const mx::array& logits, int count);

}  // namespace mi::ops
