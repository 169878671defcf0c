#pragma once

#include "engine/listener.h"
#include "engine/thread.h"
#include "weights/loader.h"

namespace mi::engine {

struct WeightsSpec {
  Folder folder;
  ops::DeviceChoice device = ops::DeviceChoice::automatic;
  // 0 picks the default.
  int threads = 0;
  weights::Precision quantize = {};
  // 0 leaves only the limit that all models share.
  size_t memory_limit = 0;
};

struct LoadProgress {
  size_t loaded_bytes, total_bytes;
};

// A `Plan` is made from (backend, config, spec), and builds the model with its member `loader`.
template <class Plan, class Spec>
std::shared_ptr<Plan> describe_weights(const Spec& spec) {
  const ops::Backend backend = ops::Backend::choose(spec.device, spec.threads);
  backend.activate();
  return std::make_shared<Plan>(backend, weights::read_config(spec.folder), spec);
}

// Loads a checkpoint in slices, between the plan's `allocate()` and its `finish()`, which gives the result. Callable
// from any thread.
template <class Plan, class Spec, class Result>
void load_weights(Spec spec, std::shared_ptr<Listener<LoadProgress, Result>> listener,
                  std::shared_ptr<Plan> plan = {}) {
  post([spec = std::move(spec), listener = std::move(listener), plan = std::move(plan)]() mutable {
    try {
      if (listener->cancelled()) throw cancellation();
      if (!plan) {
        plan = describe_weights<Plan>(spec);
        plan->allocate();
      }
      weights::Loader& loader = plan->loader;
      loader.backend().activate();
      bool more = loader.read_slice();
      double share = 1;
      if constexpr (requires { plan->warm_up_slice(); }) {
        more = more || plan->warm_up_slice();
        share = plan->share_done();
      }
      listener->progress({size_t(share * double(loader.bytes_read())), loader.bytes_to_read()});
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
