#pragma once

#include "cpu/sampling.h"
#include "gpu/runtime.h"

namespace mi::gpu {

Variant sample_kernel();
// As ops::sample.
mx::array sample(Runtime& runtime, const mx::array& logits, const cpu::Sampling& sampling, float uniform);

}  // namespace mi::gpu
