#include "engine/adapters.h"

#include "engine/thread.h"

namespace mi::engine {
namespace {

struct Mounting {
  std::shared_ptr<Runner> runner;
  Folder folder;
  std::shared_ptr<Listener<Nothing, LoadedAdapter>> listener;
  std::shared_ptr<weights::AdapterLoad> load = nullptr;
  ops::Budget::Charge charge = nullptr;

  void begin() {
    const RunnerSetup& setup = runner->setup();
    load = std::make_shared<weights::AdapterLoad>(setup.plan->backend, setup.targets, folder);
    setup.plan->budget->require([&] { return load->loader.weight_bytes(); }, "The adapter");
    load->loader.allocate();
    charge = setup.plan->budget->charge(load->loader.weight_bytes());
  }

  // One slice.
  void operator()() {
    try {
      if (listener->cancelled()) throw cancellation();
      if (runner->disposed()) throw disposal();
      runner->setup().plan->backend.activate();
      if (!load) begin();
      if (load->loader.read_slice()) return post(std::move(*this));
      const auto adapter = make_owned<weights::Adapter>(load->finish());
      adapter->charge = std::move(charge);
      runner->mount(adapter);
      listener->done({adapter, load->loader.weight_bytes()});
    } catch (...) {
      charge = load = nullptr;
      listener->failed(Error::current());
    }
  }
};

}  // namespace

void load_adapter(std::shared_ptr<Runner> runner, Folder folder,
                  std::shared_ptr<Listener<Nothing, LoadedAdapter>> listener) {
  post(Mounting{std::move(runner), std::move(folder), std::move(listener)});
}

}  // namespace mi::engine
