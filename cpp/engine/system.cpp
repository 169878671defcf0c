#include "engine/system.h"

#include "engine/thread.h"
#include "ops/backend.h"

namespace mi::engine {

void describe_system(std::shared_ptr<Listener<Nothing, SystemInfo>> listener) {
  post([listener = std::move(listener)] {
    settle(*listener, [] {
      const auto backend = ops::Backend::choose(ops::DeviceChoice::automatic, 0);
      return SystemInfo{backend.device_name(), backend.kernels_name(), backend.host.threads, backend.memory_bytes(),
                        mx::version()};
    });
  });
}

}  // namespace mi::engine
