#pragma once

#include <cstddef>

namespace mi::cpu {

// A NaN stays one.
void clamp(const float* x, size_t count, float low, float high, float* out);

}  // namespace mi::cpu
