#include "engine/load.h"

#include "cpu/bandwidth.h"
#include "models/registry.h"

namespace mi::engine {
namespace {

// Of the machine's memory, the most that the prefix cache takes by default.
constexpr size_t kPrefixShare = 8;
// Of a reply's time, the share that goes to reading weights.
constexpr double kProductShare = 0.8;

class ModelPlan {
  // Before the loader, so that a family that is not supported is reported before any fault in its weights.
  const models::Builder build_;

 public:
  ModelPlan(const ops::Backend& backend, const Json& config, const LoadSpec& spec)
      : build_(models::find_family(config["model_type"].string())),
        loader(backend, config, weights::open_shards(spec.folder), spec.quantize),
        spec_(spec),
        model_type_(config["model_type"].string()),
        model_(build_({config, loader, spec.context_length})),
        shape_(model_->shape()),
        cache_(cache::plan_cache(loader.backend(), shape_.cache,
                                 {spec.cache.encoding, spec.cache.layout, weights::read_cache_widths(spec.folder)})) {
    loader.refuse_unused();
    if (spec.context_length > shape_.max_positions) {
      throw Error(Code::invalid_argument, "contextLength is ", spec.context_length, ", but this model is made for ",
                  shape_.max_positions, " tokens at most. Ask for that many or fewer.");
    }
    sizes_ = measure();
  }

  Estimate estimate() const {
    Estimate estimate = sizes_;
    const ops::Backend& backend = loader.backend();
    if (backend.plain || backend.free_bytes() < 2 * cpu::kBandwidthProbeBytes) return estimate;
    const double weights = double(loader.weight_bytes() - shape_.idle_bytes);
    estimate.tokens_per_second = kProductShare * cpu::measure_bandwidth(backend.host, loader.main_format()) / weights;
    return estimate;
  }

  void allocate() {
    if (!sizes_.fits) {
      const int longest = sizes_.max_context_length;
      throw Error(
          Code::out_of_memory, "This model needs ", ops::megabytes(sizes_.weight_bytes), " for its weights, ",
          ops::megabytes(sizes_.work_bytes), " to work in and ", ops::megabytes(sizes_.cache_bytes),
          " for a contextLength of ", sizes_.context_length, ", but only ", ops::megabytes(sizes_.limit_bytes),
          " can be used. ",
          longest ? join("Ask for a contextLength of ", longest, " or less") : "Pass quantize: 4, use a smaller model",
          sizes_.limit_bytes == spec_.memory_limit ? ", or raise memoryLimit." : ", or dispose of other models.");
    }
    if (!spec_.prefixes.folder.empty())
      files_ = std::make_shared<cache::PageFiles>(spec_.prefixes.folder, spec_.prefixes.max_disk_bytes);
    loader.allocate();
    cache_.budget = ops::Budget::open(loader.backend(), spec_.memory_limit, sizes_.weight_bytes, sizes_.work_bytes);
  }

  LoadedModel finish() {
    const ops::Backend& backend = loader.backend();
    PrefixOptions prefixes = spec_.prefixes;
    if (prefixes.max_bytes == LoadSpec::kDefaultBytes) prefixes.max_bytes = backend.memory_bytes() / kPrefixShare;
    const RunnerSetup setup{
        std::make_shared<ops::KvPlan>(cache_),           spec_.limits,          prefixes,        files_,
        {model_type_, shape_.vocab_size, fingerprint()}, sizes_.context_length, loader.targets()};
    return {make_owned<Runner>(std::move(model_), setup),
            model_type_,
            backend.device_name(),
            sizes_.context_length,
            shape_.vocab_size,
            sizes_.weight_bytes};
  }

  weights::Loader loader;

 private:
  size_t work_bytes() const {
    const ops::Backend& backend = loader.backend();
    // A layer's activations, as many again that MLX has allocated ahead or kept, and a few copies of each row's logits.
    return 2 * backend.max_step_tokens() * shape_.values_per_token * mx::size_of(backend.dtype) +
           3 * spec_.limits.max_concurrency * shape_.vocab_size * sizeof(float);
  }

  Estimate measure() const {
    const size_t weights = loader.weight_bytes(), limit = ops::Budget::ceiling(loader.backend(), spec_.memory_limit);
    const auto fits = [&](int context) { return weights + work_bytes() + cache_.bytes_for(context) <= limit; };
    int longest = 0;
    for (int bit = 1 << 29; bit; bit /= 2) {
      if (longest + bit <= shape_.max_positions && fits(longest + bit)) longest += bit;
    }
    const int context = spec_.context_length ? spec_.context_length
                        : longest ? std::min(longest, shape_.usual_positions ? shape_.usual_positions : longest)
                                  : std::min(cpu::kPage, shape_.max_positions);
    return {fits(context), weights, work_bytes(), cache_.bytes_for(context), cache_.page_bytes() / cpu::kPage,
            limit,         context, longest};
  }

  Digest fingerprint() const {
    const ops::Backend& backend = loader.backend();
    std::string settings =
        join(spec_.release, ' ', mx::version(), ' ', backend.device_name(), ' ', backend.kernels_name(), ' ',
             backend.dtype, ' ', spec_.quantize.bits, ' ', spec_.quantize.group, ' ',
             weights::name_of(spec_.quantize.mode), ' ', shape_.usual_positions);
    for (const auto [group, layer] : cache_.slots) {
      const ops::KvShape shape = group < 0 ? ops::KvShape{} : cache_.groups[group];
      settings += join(' ', int(shape.encoding), ':', int(shape.real), ':', shape.bits, ':', shape.group);
    }
    return loader.digest().then(spec_.folder.read_text("config.json")).then(settings);
  }

  LoadSpec spec_;
  std::string model_type_;
  std::unique_ptr<models::LanguageModel> model_;
  models::ModelShape shape_;
  ops::KvPlan cache_;
  Estimate sizes_{};
  std::shared_ptr<cache::PageFiles> files_;
};

}  // namespace

void load_model(LoadSpec spec, std::shared_ptr<LoadListener> listener) {
  load_weights<ModelPlan>(std::move(spec), std::move(listener));
}

void estimate_model(LoadSpec spec, std::shared_ptr<Listener<Nothing, Estimate>> listener) {
  post([spec = std::move(spec), listener = std::move(listener)] {
    try {
      listener->done(describe_weights<ModelPlan>(spec)->estimate());
    } catch (...) {
      listener->failed(Error::current());
    }
  });
}

}  // namespace mi::engine
