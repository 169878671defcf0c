#pragma once

#include "cpu/kernels.h"

namespace mi::cpu {

// Which kernels do a piece of work, and on how many threads.
struct Context {
  const Kernels* kernels;
  int threads;
};

}  // namespace mi::cpu
