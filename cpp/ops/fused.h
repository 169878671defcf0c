#pragma once

#include "ops/backend.h"

namespace mi::ops {

using Arrays = std::vector<mx::array>;

// Operations on elements, which a GPU runs as one kernel for any shapes. On a CPU, compiling would call the system's
// C++ compiler.
inline Arrays fused(const Backend& backend, Arrays (*function)(const Arrays&), const Arrays& inputs) {
  return backend.is_gpu() ? mx::compile(function, true)(inputs) : function(inputs);
}

}  // namespace mi::ops
