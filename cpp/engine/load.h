#pragma once

#include "engine/runner.h"
#include "engine/weights_load.h"

namespace mi::engine {

struct LoadSpec : WeightsSpec {
  // 0 picks the default.
  int context_length = 0;
  RunnerLimits limits = {};
};

struct LoadedModel {
  std::shared_ptr<Runner> runner;
  std::string model_type, device;
  int context_length, vocab_size;
  size_t weight_bytes;
};

using LoadListener = Listener<LoadProgress, LoadedModel>;

// Callable from any thread.
void load_model(LoadSpec spec, std::shared_ptr<LoadListener> listener);

}  // namespace mi::engine
