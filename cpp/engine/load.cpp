#include "engine/load.h"

#include "cluster/agreement.h"
#include "cpu/bandwidth.h"
#include "engine/warm_up.h"
#include "models/registry.h"

namespace mi::engine {
namespace {

// Of the machine's memory, the most that the prefix cache takes by default.
constexpr size_t kPrefixShare = 8;
// Of a reply's time, the share that goes to reading weights.
constexpr double kProductShare = 0.8;
// A context that leaves room for most uses, in advice on memory.
constexpr int kModestContext = 4096;

ops::Backend for_spec(ops::Backend backend, const LoadSpec& spec) {
  backend.reads_weights = spec.experts.cache_bytes > 0;
  return backend;
}

size_t bytes_of(const media::Source& source) {
  try {
    return source.build().loader->weight_bytes();
  } catch (const Error&) {
    // It will never load, but the model still reads text.
    return 0;
  }
}

class ModelPlan {
  // Before the loader, so that a family that is not supported is reported before any fault in its weights.
  const models::Builder build_;

 public:
  ModelPlan(const ops::Backend& backend, const Json& config, const LoadSpec& spec)
      : build_(models::find_family(config["model_type"].string())),
        loader(for_spec(backend, spec), config, weights::open_shards(spec.folder), spec.quantize),
        spec_(spec),
        streaming_(spec.experts.cache_bytes ? std::make_unique<weights::Streaming>(loader, spec.experts) : nullptr),
        model_type_(config["model_type"].string()),
        model_(build_model(config)),
        encoders_(media::Source::find(spec.folder, config, loader, model_->decoder()->hidden, spec.quantize.bits)),
        drafter_(spec.draft, {spec.folder, config, loader, spec.quantize, spec.context_length, spec.cache}, model_),
        shape_(model_->shape()),
        cache_(cache::plan_cache(loader.backend(), shape_.cache,
                                 {spec.cache.encoding, spec.cache.layout, weights::read_cache_widths(spec.folder)})) {
    loader.refuse_unused();
    if (spec.context_length > shape_.max_positions) {
      throw Error(Code::invalid_argument, "contextLength is ", spec.context_length, ", but this model is made for ",
                  shape_.max_positions, " tokens at most. Ask for that many or fewer.");
    }
    if (streaming_) streaming_->plan();
    if (spec.cluster) take_share();
    sizes_ = measure();
  }

  Estimate estimate() const {
    Estimate estimate = sizes_;
    for (const media::Source& source : encoders_) estimate.encoder_bytes += bytes_of(source);
    const ops::Backend& backend = loader.backend();
    if (backend.plain || !holds_all() || backend.free_bytes() < 2 * cpu::kBandwidthProbeBytes) return estimate;
    const double weights =
        double(dense_bytes() + loader.tally().expert_bytes - shape_.idle_bytes - drafter_.weight_bytes());
    estimate.tokens_per_second = kProductShare * cpu::measure_bandwidth(backend.host, loader.main_format()) / weights;
    return estimate;
  }

  void allocate() {
    if (!sizes_.fits) {
      throw Error(
          Code::out_of_memory, "This model needs ", ops::megabytes(sizes_.weight_bytes), " for its weights, ",
          ops::megabytes(sizes_.work_bytes), " to work in and ", ops::megabytes(sizes_.cache_bytes),
          " for a contextLength of ", sizes_.context_length, ", but only ", ops::megabytes(sizes_.limit_bytes),
          " can be used. ", way_out(),
          sizes_.limit_bytes == spec_.memory_limit ? ", or raise memoryLimit." : ", or dispose of other models.");
    }
    if (!spec_.prefixes.folder.empty())
      files_ = std::make_shared<cache::PageFiles>(spec_.prefixes.folder, spec_.prefixes.max_disk_bytes);
    if (streaming_) streaming_->prepare(Digest().then(spec_.folder.path()).then(precision()), settings());
    loader.allocate();
    cache_.budget = ops::Budget::open(loader.backend(), spec_.memory_limit, sizes_.weight_bytes, sizes_.work_bytes);
  }

  // Once the weights are read. Returns whether there is more to do.
  bool warm_up_slice() {
    if (warmed_ < warm_up_steps())
      warm_up(*model_, std::make_shared<ops::KvPlan>(cache_), std::min(kWarmUpSteps[warmed_++], sizes_.context_length));
    return warmed_ < warm_up_steps();
  }

  // Of the progress that is reported. Each step of the warm-up counts as much as a quarter of the reading.
  double share_done() const { return double(4 + warmed_) / double(4 + warm_up_steps()); }

  LoadedModel finish() {
    const ops::Backend& backend = loader.backend();
    PrefixOptions prefixes = spec_.prefixes;
    if (prefixes.max_bytes == LoadSpec::kDefaultBytes) prefixes.max_bytes = backend.memory_bytes() / kPrefixShare;
    const RunnerSetup setup{std::make_shared<ops::KvPlan>(cache_),
                            spec_.limits,
                            prefixes,
                            files_,
                            {model_type_, shape_.vocab_size, fingerprint()},
                            sizes_.context_length,
                            loader.targets(),
                            streaming_ ? streaming_->finish() : nullptr,
                            holds_all(),
                            spec_.draft};
    auto drafter = drafter_.finish(*model_, cache_.budget);
    std::vector<media::Kind> kinds;
    for (const media::Source& source : encoders_) kinds.push_back(source.kind());
    return {make_owned<Runner>(std::move(model_), setup, std::move(drafter), std::move(encoders_)),
            model_type_,
            backend.device_name(),
            sizes_.context_length,
            shape_.vocab_size,
            sizes_.weight_bytes,
            shape_.canvas,
            kinds,
            share_};
  }

  weights::Loader loader;

 private:
  std::unique_ptr<models::LanguageModel> build_model(const Json& config) {
    const models::Order order{config, loader, spec_.context_length};
    if (!spec_.cluster) return build_(order);
    cluster::require_alike(spec_.cluster, spec_.folder, loader);
    return cluster::build_for(spec_.cluster, build_, order, [&] {
      return weights::Loader(loader.backend(), config, loader.tensors(), spec_.quantize);
    });
  }

  void take_share() {
    if (drafter_.head()) {
      throw Error(Code::unsupported, "This drafter reads the model's own layers, so it cannot run on a cluster. ",
                  "Pass draft: \"ngram\", or a smaller model.");
    }
    encoders_.clear();
    const cluster::Room room{ops::Budget::ceiling(loader.backend(), spec_.memory_limit), work_bytes(loader.backend()),
                             spec_.context_length};
    share_ = cluster::take_share(spec_.cluster, room, loader, cache_, model_);
    spec_.memory_limit = share_->limit;
  }

  size_t warm_up_steps() const {
    return loader.backend().shaders && !streaming_ && !share_ ? std::size(kWarmUpSteps) : 0;
  }
  bool holds_all() const { return !streaming_ || streaming_->holds_all(); }
  size_t dense_bytes() const { return loader.weight_bytes() - (streaming_ ? 0 : loader.tally().expert_bytes); }

  std::string way_out() const {
    const int context = spec_.context_length ? spec_.context_length : std::min(kModestContext, shape_.max_positions);
    ops::Backend streamed = loader.backend();
    streamed.reads_weights = true;
    const size_t rest = dense_bytes() + work_bytes(streamed) + cache_.bytes_for(context);
    if (const size_t least = loader.tally().chosen_bytes; least && rest + least <= sizes_.limit_bytes) {
      const size_t room = sizes_.limit_bytes - rest;
      return join("Pass experts: { cacheBytes: ", std::max(least, room - room % 1'000'000),
                  " } or less to keep only some of its experts in memory");
    }
    if (sizes_.max_context_length) return join("Ask for a contextLength of ", sizes_.max_context_length, " or less");
    return "Pass quantize: 4, use a smaller model";
  }

  size_t work_bytes(const ops::Backend& backend) const {
    // A layer's activations, as many again that MLX has allocated ahead or kept, and a few copies of each row's logits.
    // A step with drafts has no prompt.
    const size_t values = std::max(shape_.values_per_token, drafter_.values_per_token());
    const size_t logits = shape_.vocab_size * sizeof(float);
    const size_t guesses = spec_.draft.kind == draft::DraftSpec::Kind::none ? 0 : draft::kMaxGuesses;
    return std::max(2 * backend.max_step_tokens() * values * mx::size_of(backend.dtype), guesses * logits) +
           3 * (shape_.canvas ? shape_.canvas : spec_.limits.max_concurrency) * logits;
  }

  Estimate measure() const {
    const size_t weights = loader.weight_bytes() + (streaming_ ? streaming_->cache_bytes() : 0);
    const size_t work = work_bytes(loader.backend()),
                 limit = ops::Budget::ceiling(loader.backend(), spec_.memory_limit);
    const auto fits = [&](int context) { return weights + work + cache_.bytes_for(context) <= limit; };
    int longest = 0;
    for (int bit = 1 << 29; bit; bit /= 2) {
      if (longest + bit <= shape_.max_positions && fits(longest + bit)) longest += bit;
    }
    const int context = spec_.context_length ? spec_.context_length
                        : longest ? std::min(longest, shape_.usual_positions ? shape_.usual_positions : longest)
                                  : std::min(cpu::kPage, shape_.max_positions);
    return {fits(context), weights, work,   cache_.bytes_for(context), cache_.page_bytes() / cpu::kPage,
            limit,         context, longest};
  }

  std::string precision() const {
    const weights::Precision& wanted = spec_.quantize;
    return join(loader.backend().device_name(), ' ', wanted.bits, ' ', wanted.group, ' ',
                weights::name_of(wanted.mode));
  }

  // All that decides the weights in memory, beside the stored ones.
  Digest settings() const {
    const ops::Backend& backend = loader.backend();
    return Digest()
        .then(spec_.folder.read_text("config.json"))
        .then(
            join(spec_.release, ' ', mx::version(), ' ', backend.kernels_name(), ' ', backend.dtype, ' ', precision()));
  }

  Digest fingerprint() const {
    std::string cache = join(shape_.usual_positions);
    for (const auto [group, layer] : cache_.slots) {
      const ops::KvShape shape = group < 0 ? ops::KvShape{} : cache_.groups[group];
      cache += join(' ', int(shape.encoding), ':', int(shape.real), ':', shape.bits, ':', shape.group);
    }
    return loader.digest().then(streaming_ ? streaming_->digest() : Digest()).then(settings()).then(cache);
  }

  LoadSpec spec_;
  std::unique_ptr<weights::Streaming> streaming_;
  std::string model_type_;
  std::unique_ptr<models::LanguageModel> model_;
  std::vector<media::Source> encoders_;
  draft::DrafterPlan drafter_;
  models::ModelShape shape_;
  ops::KvPlan cache_;
  std::optional<cluster::Share> share_;
  Estimate sizes_{};
  size_t warmed_ = 0;
  std::shared_ptr<cache::PageFiles> files_;
};

}  // namespace

void load_model(LoadSpec spec, std::shared_ptr<LoadListener> listener) {
  load_weights<ModelPlan>(std::move(spec), std::move(listener));
}

void estimate_model(LoadSpec spec, std::shared_ptr<Listener<Nothing, Estimate>> listener) {
  post([spec = std::move(spec), listener = std::move(listener)] {
    settle(*listener, [&] { return describe_weights<ModelPlan>(spec)->estimate(); });
  });
}

}  // namespace mi::engine
