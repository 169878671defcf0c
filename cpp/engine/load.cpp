#include "engine/load.h"

#include "models/registry.h"

namespace mi::engine {
namespace {

struct ModelPlan {
  ModelPlan(const ops::Backend& backend, const Json& config, const LoadSpec& wanted)
      : spec(wanted),
        model_type(config["model_type"].string()),
        build(models::find_family(model_type)),
        loader(backend, config, weights::open_shards(spec.folder), spec.quantize),
        model(build(config, loader)) {
    if (const int limit = model->shape().max_positions; spec.context_length > limit) {
      throw Error(Code::invalid_argument, "contextLength is ", spec.context_length, ", but this model is made for ",
                  limit, " tokens at most. Ask for that many or fewer.");
    }
  }

  LoadedModel finish() {
    const ops::Backend& backend = loader.backend();
    const models::ModelShape shape = model->shape();
    const size_t token_bytes = ops::KvStore::bytes_per_token(backend, shape.kv);
    const size_t fits = std::clamp<size_t>(backend.free_bytes() / token_bytes, 1, shape.max_positions);
    const int context = spec.context_length ? spec.context_length : int(fits);
    backend.require_memory(context * token_bytes, join("A contextLength of ", context),
                           join("Ask for ", fits, " or less."));
    return {make_owned<Runner>(std::move(model), spec.limits),
            model_type,
            backend.device_name(),
            context,
            shape.vocab_size,
            loader.weight_bytes()};
  }

  LoadSpec spec;
  std::string model_type;
  models::Builder build;
  weights::Loader loader;
  std::unique_ptr<models::LanguageModel> model;
};

}  // namespace

void load_model(LoadSpec spec, std::shared_ptr<LoadListener> listener) {
  load_weights<ModelPlan>(std::move(spec), std::move(listener));
}

}  // namespace mi::engine
