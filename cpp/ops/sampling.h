#pragma once

// Choosing tokens, on the device. Logits are float32.

#include "cpu/sampling.h"
#include "ops/backend.h"

namespace mi::ops {

using cpu::Sampling;

// [1, vocab] to a uint32 [1], which is in range even if the logits are not finite. `uniform` is from 0 up to 1.
mx::array sample(const Backend& backend, const mx::array& logits, const Sampling& sampling, float uniform);

// [rows, vocab] to [rows]. It is not finite for a row that holds NaN or +Infinity.
mx::array log_sum_exp(const Backend& backend, const mx::array& logits);

// [1, vocab] to the uint32 [count] best tokens, best first. `count` is from 1 to the vocabulary's size.
mx::array top_tokens(const Backend& backend, const mx::array& logits, int count);

}  // namespace mi::ops
