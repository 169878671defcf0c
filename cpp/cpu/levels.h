#pragma once

#include <vector>

#include "cpu/kernels.h"

namespace mi::cpu {

// The kernels that this processor can run, fastest first.
std::vector<const Kernels*> supported_kernels();

}  // namespace mi::cpu
