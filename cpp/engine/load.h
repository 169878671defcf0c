#pragma once

#include "engine/listener.h"
#include "engine/runner.h"
#include "weights/quantization.h"

namespace mi::engine {

struct LoadSpec {
  std::string folder;
  ops::DeviceChoice device = ops::DeviceChoice::automatic;
  // 0 picks the default, for each of these.
  int threads = 0, context_length = 0;
  weights::Precision quantize = {};
  RunnerLimits limits = {};
};

struct LoadProgress {
  size_t loaded_bytes, total_bytes;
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
