#include "engine/load.h"

#include "engine/thread.h"
#include "models/registry.h"

namespace mi::engine {
namespace {

class Load : public std::enable_shared_from_this<Load> {
 public:
  Load(LoadSpec spec, std::shared_ptr<LoadListener> listener)
      : spec_(std::move(spec)), listener_(std::move(listener)) {}

  void slice() {
    try {
      if (listener_->cancelled()) throw cancellation();
      if (!model_) describe();
      loader_->backend().activate();
      const bool more = loader_->read_slice();
      listener_->progress({loader_->bytes_read(), loader_->bytes_to_read()});
      more ? post([self = shared_from_this()] { self->slice(); }) : finish();
    } catch (...) {
      model_.reset();
      loader_.reset();
      listener_->failed(Error::current());
    }
  }

 private:
  void describe() {
    const ops::Backend backend = ops::Backend::choose(spec_.device, spec_.threads);
    backend.activate();
    const Json config = weights::read_config(spec_.folder);
    model_type_ = config["model_type"].string();
    const models::Builder build = models::find_family(model_type_);
    loader_.emplace(backend, config, weights::open_shards(spec_.folder), spec_.quantize);
    model_ = build(config, *loader_);
    if (const int limit = model_->shape().max_positions; spec_.context_length > limit) {
      throw Error(Code::invalid_argument, "contextLength is ", spec_.context_length, ", but this model is made for ",
                  limit, " tokens at most. Ask for that many or fewer.");
    }
    loader_->allocate();
  }

  void finish() {
    const ops::Backend& backend = model_->backend();
    const models::ModelShape shape = model_->shape();
    const size_t token_bytes = ops::KvStore::bytes_per_token(backend, shape.kv);
    const size_t fits = std::clamp<size_t>(backend.free_bytes() / token_bytes, 1, shape.max_positions);
    const int context = spec_.context_length ? spec_.context_length : int(fits);
    backend.require_memory(context * token_bytes, join("A contextLength of ", context),
                           join("Ask for ", fits, " or less."));
    mx::clear_cache();
    const std::string device = backend.device_name();
    listener_->done({make_owned<Runner>(std::move(model_), spec_.limits), model_type_, device, context,
                     shape.vocab_size, loader_->weight_bytes()});
  }

  LoadSpec spec_;
  std::shared_ptr<LoadListener> listener_;
  std::string model_type_;
  std::optional<weights::Loader> loader_;
  std::unique_ptr<models::LanguageModel> model_;
};

}  // namespace

void load_model(LoadSpec spec, std::shared_ptr<LoadListener> listener) {
  post([spec = std::move(spec), listener = std::move(listener)] { std::make_shared<Load>(spec, listener)->slice(); });
}

}  // namespace mi::engine
