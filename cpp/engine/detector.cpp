#include "engine/detector.h"

#include "engine/thread.h"
#include "ops/backend.h"

namespace mi::engine {

void detect_speech(std::shared_ptr<Detector> detector, std::vector<float> samples,
                   std::shared_ptr<Listener<Nothing, std::vector<float>>> listener) {
  post([detector = std::move(detector), samples = std::move(samples), listener = std::move(listener)] {
    settle(*listener, [&] {
      if (listener->cancelled()) throw cancellation();
      // One thread keeps well ahead of any model, and respects whatever limit a transcriber was given.
      if (!detector->vad)
        detector->vad.emplace(ops::Backend::choose(ops::DeviceChoice::cpu, 1).host, detector->weights_path);
      return (*detector->vad)(samples);
    });
  });
}

}  // namespace mi::engine
