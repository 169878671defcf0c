#include "engine/convert.h"

#include "models/registry.h"
#include "weights/conversion.h"

namespace mi::engine {
namespace {

// The model is built only to learn what each tensor is for.
struct Plan {
  Plan(const ops::Backend& backend, const Json& config, const WeightsSpec& spec)
      : build(models::find_family(config["model_type"].string())),
        loader(backend, require_floats(config, spec.folder), all_tensors(spec.folder), spec.quantize) {
    build({config, loader});
    loader.refuse_unused();
  }

  static weights::StoredTensors all_tensors(const Folder& folder) {
    weights::StoredTensors tensors = weights::open_shards(folder);
    tensors.merge(weights::open_sidecar(folder));
    return tensors;
  }

  static const Json& require_floats(const Json& config, const Folder& folder) {
    if (!weights::StoredPrecisions(config).standard().bits) return config;
    throw Error(Code::invalid_argument, folder.path(), " is already quantized. Convert the unquantized checkpoint.");
  }

  const models::Builder build;
  weights::Loader loader;
  std::optional<weights::Conversion> conversion;
};

struct Converting {
  WeightsSpec spec;
  std::string destination;
  std::shared_ptr<Listener<LoadProgress, std::string>> listener;
  std::shared_ptr<Plan> plan = nullptr;

  // One slice.
  void operator()() {
    try {
      if (listener->cancelled()) throw cancellation();
      if (!plan) {
        plan = describe_weights<Plan>(spec);
        plan->conversion.emplace(plan->loader, spec.quantize, destination + "/model.safetensors");
      }
      const bool more = plan->conversion->write_slice();
      listener->progress({plan->conversion->bytes_read(), plan->conversion->bytes_to_read()});
      more ? post(std::move(*this)) : listener->done(plan->conversion->finish());
    } catch (...) {
      plan = nullptr;
      listener->failed(Error::current());
    }
  }
};

}  // namespace

void convert_model(WeightsSpec spec, std::string destination,
                   std::shared_ptr<Listener<LoadProgress, std::string>> listener) {
  spec.device = ops::DeviceChoice::cpu;
  post(Converting{std::move(spec), std::move(destination), std::move(listener)});
}

}  // namespace mi::engine
