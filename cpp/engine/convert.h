#pragma once

#include "engine/weights_load.h"

namespace mi::engine {

// Writes a quantized model.safetensors in the folder `destination`, and gives the "quantization" of its config, as
// JSON. Callable from any thread.
void convert_model(WeightsSpec spec, std::string destination,
                   std::shared_ptr<Listener<LoadProgress, std::string>> listener);

}  // namespace mi::engine
