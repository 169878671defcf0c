#include "engine/transcriber.h"

#include "cache/options.h"
#include "ops/primitive.h"

namespace mi::engine {
namespace {

constexpr RunnerLimits kLimits{.max_concurrency = 16};

struct WhisperPlan {
  WhisperPlan(const ops::Backend& backend, const Json& json, const WeightsSpec& spec)
      : config(models::WhisperConfig::parse(json)),
        // Whisper was trained in float16, and OpenAI's float32 files hold no more than that.
        loader(backend, json, weights::open_shards(spec.folder), spec.quantize, mx::float16),
        encoder(std::make_unique<models::WhisperEncoder>(config, loader)),
        decoder(models::build_whisper_decoder(config, loader)),
        alignment_heads(models::read_alignment_heads(config, loader)),
        cache(cache::plan_cache(loader.backend(), decoder->shape().cache)),
        memory_limit(spec.memory_limit) {}

  void allocate() {
    const ops::Backend& backend = loader.backend();
    const int positions = config.encoder.positions;
    const size_t work = 2 * mx::size_of(backend.dtype) * positions * (8 * config.width + config.encoder.intermediate);
    const size_t fixed = loader.weight_bytes() + work + ops::Memory::bytes_of(backend, encoder->own_shape(), positions);
    // A retry at a higher temperature draws five sequences, each of up to half the decoder's positions.
    const size_t window = ops::Memory::bytes_of(backend, encoder->decoder_shape(), positions) +
                          cache.bytes_for(3 * config.decoder.positions);
    const size_t limit = ops::Budget::ceiling(backend, memory_limit);
    loader.refuse_unused();
    ops::Budget::require_room(backend, memory_limit, fixed + window);
    // On a CPU, a few rows already share most of the cost of reading the weights, and each window takes memory.
    batch_windows = int(std::min<size_t>((limit - fixed) / window, backend.is_gpu() ? 8 : 4));
    loader.allocate();
    cache.budget = ops::Budget::open(backend, memory_limit, loader.weight_bytes(), work);
  }

  LoadedWhisper finish() {
    return {make_owned<Transcriber>(std::move(encoder), std::move(decoder), std::make_shared<ops::KvPlan>(cache)),
            config,
            alignment_heads,
            loader.backend().device_name(),
            loader.weight_bytes(),
            batch_windows};
  }

  models::WhisperConfig config;
  weights::Loader loader;
  std::unique_ptr<models::WhisperEncoder> encoder;
  std::unique_ptr<models::LanguageModel> decoder;
  std::vector<models::AttentionHead> alignment_heads;
  ops::KvPlan cache;
  size_t memory_limit;
  int batch_windows = 1;
};

}  // namespace

Transcriber::Transcriber(std::unique_ptr<models::WhisperEncoder> encoder,
                         std::unique_ptr<models::LanguageModel> decoder, std::shared_ptr<const ops::KvPlan> plan)
    : encoder_(std::move(encoder)),
      mel_(encoder_->backend().host, encoder_->config().mel_bins),
      runner_(std::make_shared<Runner>(std::move(decoder), RunnerSetup{std::move(plan), kLimits})) {}

void Transcriber::encode(std::vector<float> samples, int positions, std::shared_ptr<WindowListener> listener) {
  if (!encoder_) return listener->failed(disposal());
  if (positions < 1 || positions > encoder_->config().encoder.positions ||
      samples.size() > size_t(positions) * 2 * speech::Mel::kHop) {
    return listener->failed(
        {Code::internal, samples.size(), " samples do not fit a window of ", positions, " positions."});
  }
  encodings_.push_back({std::move(samples), positions, std::move(listener)});
  if (encodings_.size() == 1) post([self = shared_from_this()] { self->turn(); });
}

void Transcriber::dispose() {
  for (const Encoding& job : std::exchange(encodings_, {})) job.listener->failed(disposal());
  encoder_.reset();
  // The runner waits for the device, which may still be reading the windows.
  runner_->dispose();
  for (const auto& known : std::exchange(windows_, {})) {
    if (const auto window = known.lock()) *window = {};
  }
  mx::clear_cache();
}

bool Transcriber::advance(Encoding& job) const {
  const ops::Backend& backend = encoder_->backend();
  const models::WhisperConfig& config = encoder_->config();
  ops::Budget& budget = *runner_->setup().plan->budget;
  const int stage = job.stage++, layers = config.encoder.layers;
  backend.activate();
  if (stage > layers) {
    mx::eval(encoder_->remember(stage - layers - 1, *job.x, *job.memory));
    return stage == layers + config.decoder.layers;
  }
  // A device that runs ahead has this stage queued while the host waits for the last.
  const std::optional<mx::array> last = backend.runs_ahead() ? job.x : std::nullopt;
  if (stage == 0) {
    mx::array mel = ops::allocate({2 * job.positions, config.mel_bins}, mx::float32);
    mel_(std::exchange(job.samples, {}), mel.shape(0), mel.data<float>());
    job.x = encoder_->embed(mel);
    job.memory.emplace(backend, budget, encoder_->own_shape(), job.positions);
  } else {
    job.x = encoder_->block(stage - 1, *job.x, *job.memory);
  }
  if (stage == layers) job.x = encoder_->finish(*job.x);
  if (last) mx::async_eval(*job.x);
  mx::eval(last.value_or(*job.x));
  if (stage == layers) job.memory.emplace(backend, budget, encoder_->decoder_shape(), job.positions);
  return false;
}

void Transcriber::advance_first() {
  Encoding& job = encodings_.front();
  try {
    if (job.listener->cancelled()) throw cancellation();
    if (!advance(job)) return;
    const auto window = make_owned<Window>(std::move(job.memory));
    std::erase_if(windows_, [](const auto& known) { return known.expired(); });
    windows_.push_back(window);
    job.listener->done(window);
  } catch (...) {
    const Error error = Error::current();
    ops::drain(encoder_->backend());
    job.listener->failed(error);
  }
  encodings_.pop_front();
}

// A fast device thus encodes several windows in a row, and they are then decoded together.
void Transcriber::turn() {
  const auto spent = [started = std::chrono::steady_clock::now()] {
    return std::chrono::steady_clock::now() - started;
  };
  while (!encodings_.empty() && spent() < kSlice) advance_first();
  if (!encodings_.empty()) post_after_others(spent(), [self = shared_from_this()] { self->turn(); });
}

void load_whisper(WeightsSpec spec, std::shared_ptr<Listener<LoadProgress, LoadedWhisper>> listener) {
  load_weights<WhisperPlan>(std::move(spec), std::move(listener));
}

}  // namespace mi::engine
