#include "cpu/clamp.h"

#include <algorithm>

namespace mi::cpu {

void clamp(const float* x, size_t count, float low, float high, float* out) {
  for (size_t i = 0; i < count; ++i) out[i] = std::min(std::max(x[i], low), high);
}

}  // namespace mi::cpu
