#pragma once

#include <functional>
#include <vector>

#include "base/mlx.h"

namespace mi::ops {

// The row-major data of an op's inputs and outputs.
struct Buffers {
  std::vector<const void*> inputs;
  std::vector<void*> outputs;

  template <class T = float>
  const T* in(size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = float>
  T* out(size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

using Kernel = std::function<void(const Buffers&)>;

// While one lives, a kernel whose inputs are ready runs at once, on this thread. Scheduling it through MLX would take a
// seventh of a small model's step, and a core from the pool. What follows one of MLX's own operations is still lazy.
class Eagerly {
 public:
  Eagerly();
  ~Eagerly();
  Eagerly(const Eagerly&) = delete;
};

// Lazy arrays that `kernel` fills, on the thread of MLX's CPU stream. It must own whatever else it reads or writes.
std::vector<mx::array> run_on_cpu(const char* name, std::vector<mx::array> inputs, std::vector<mx::Shape> shapes,
                                  mx::Dtype dtype, Kernel kernel);

// An array whose content is undefined until the host fills it in.
mx::array allocate(mx::Shape shape, mx::Dtype dtype);

}  // namespace mi::ops
