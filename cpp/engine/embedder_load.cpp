#include "engine/embedder_load.h"

#include "models/registry.h"

namespace mi::engine {
namespace {

std::string dense_path(size_t index) { return join("Dense module ", index + 1, ": "); }

weights::StoredTensors open_all(const EmbedderSpec& spec) {
  weights::StoredTensors tensors = weights::open_shards(spec.folder);
  for (size_t i = 0; i < spec.dense.size(); ++i) {
    for (const auto& [name, tensor] : weights::open_shards(spec.dense[i].folder))
      tensors.emplace(dense_path(i) + name, tensor);
  }
  return tensors;
}

class EmbedderPlan {
  // Before the loader, so that a family that is not supported is reported before any fault in its weights.
  const models::EncoderBuilder build_;

 public:
  EmbedderPlan(const ops::Backend& backend, const Json& config, const EmbedderSpec& spec)
      : build_(models::find_encoder_family(config["model_type"].string())),
        loader(backend, config, open_all(spec), spec.quantize),
        model_type_(config["model_type"].string()),
        memory_limit_(spec.memory_limit),
        encoder_(build_(config, spec.task, loader)),
        shape_(encoder_->shape()) {
    int width = shape_.outputs;
    for (const auto& [folder, inputs, outputs, bias, tanh] : spec.dense) {
      if (inputs != width) {
        throw Error(Code::invalid_model, folder, " takes ", inputs, " values, but is given ", width,
                    ". Download the model again.");
      }
      dense_.push_back(
          {loader.linear(dense_path(dense_.size()) + "linear", outputs, inputs, bias, {.exact = true}), tanh});
      width = outputs;
    }
    loader.refuse_unused();
  }

  void allocate() {
    const ops::Backend& backend = loader.backend();
    const size_t work = Embedder::work_bytes(backend, shape_, Embedder::batch_tokens(backend));
    ops::Budget::require_room(backend, memory_limit_, loader.weight_bytes() + work);
    loader.allocate();
    budget_ = ops::Budget::open(backend, memory_limit_, loader.weight_bytes(), work);
  }

  LoadedEmbedder finish() {
    const auto embedder = make_owned<Embedder>(loader.backend(), std::move(encoder_), std::move(dense_), budget_);
    return {embedder,          model_type_,       loader.backend().device_name(), embedder->outputs(),
            shape_.max_tokens, shape_.vocab_size, loader.weight_bytes()};
  }

  weights::Loader loader;

 private:
  std::string model_type_;
  size_t memory_limit_;
  std::unique_ptr<models::Encoder> encoder_;
  models::EncoderShape shape_;
  std::vector<DenseModule> dense_;
  std::shared_ptr<ops::Budget> budget_;
};

}  // namespace

void load_embedder(EmbedderSpec spec, std::shared_ptr<Listener<LoadProgress, LoadedEmbedder>> listener) {
  load_weights<EmbedderPlan>(std::move(spec), std::move(listener));
}

}  // namespace mi::engine
