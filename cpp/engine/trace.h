#pragma once

#include "models/model.h"

namespace mi::engine {

// Empty, unless MLX_INFERENCE_DEBUG is "layers". Then it prints the statistics of one step's layers to standard error,
// and names the first whose output is not finite.
models::Observer trace_layers();

}  // namespace mi::engine
