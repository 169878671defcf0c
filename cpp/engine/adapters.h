#pragma once

#include "engine/listener.h"
#include "engine/runner.h"

namespace mi::engine {

struct LoadedAdapter {
  std::shared_ptr<weights::Adapter> adapter;
  size_t bytes;
};

// Callable from any thread.
void load_adapter(std::shared_ptr<Runner> runner, Folder folder,
                  std::shared_ptr<Listener<Nothing, LoadedAdapter>> listener);

}  // namespace mi::engine
