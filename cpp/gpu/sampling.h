#pragma once

#include "cpu/sampling.h"
#include "gpu/runtime.h"

namespace mi::gpu {

Variant sample_kernel();
// As ops::sample.
mx::array sample(Runtime& runtime, const mx::array& logits, const cpu::Sampling& sampling, float uniform);

Variant range_kernel();
// As ops::ranged_log_softmax. The starts are those of the low ranges, and of the high.
mx::array ranged_log_softmax(Runtime& runtime, const mx::array& logits, const mx::array& bias,
                             const std::array<mx::array, 2>& starts, int split, int high_end);

}  // namespace mi::gpu
