#pragma once

#include "engine/listener.h"
#include "engine/thread.h"
#include "weights/loader.h"

namespace mi::engine {

struct WeightsSpec {
  std::string folder;
  ops::DeviceChoice device = ops::DeviceChoice::automatic;
  // 0 picks the default.
  int threads = 0;
  weights::Precision quantize = {};
};

struct LoadProgress {
  size_t loaded_bytes, total_bytes;
};

// Loads a checkpoint in slices. A `Plan` is made from (backend, config, spec) and builds the model with its member
// `loader`; once that has read the weights, its `finish()` gives the result. Callable from any thread.
template <class Plan, class Spec, class Result>
void load_weights(Spec spec, std::shared_ptr<Listener<LoadProgress, Result>> listener,
                  std::shared_ptr<Plan> plan = {}) {
  post([spec = std::move(spec), listener = std::move(listener), plan = std::move(plan)]() mutable {
    try {
      if (listener->cancelled()) throw cancellation();
      if (!plan) {
        const WeightsSpec& weights = spec;
        const ops::Backend backend = ops::Backend::choose(weights.device, weights.threads);
        backend.activate();
        plan = std::make_shared<Plan>(backend, weights::read_config(weights.folder), spec);
        plan->loader.allocate();
      }
      weights::Loader& loader = plan->loader;
      loader.backend().activate();
      const bool more = loader.read_slice();
      listener->progress({loader.bytes_read(), loader.bytes_to_read()});
      if (more) return load_weights(spec, listener, plan);
      mx::clear_cache();
      listener->done(plan->finish());
    } catch (...) {
      plan.reset();
      listener->failed(Error::current());
    }
  });
}

}  // namespace mi::engine
