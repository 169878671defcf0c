#pragma once

#include "engine/listener.h"

namespace mi::engine {

// What a model gets with the default options.
struct SystemInfo {
  std::string device, kernels;
  int threads;
  size_t memory_bytes;
  std::string mlx_version;
};

// Callable from any thread.
void describe_system(std::shared_ptr<Listener<Nothing, SystemInfo>> listener);

}  // namespace mi::engine
