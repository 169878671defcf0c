// Gemma 4's encoder of sound: a log-mel spectrogram, two convolutions that each halve both of its axes, and a
// Conformer.

#include "base/error.h"
#include "layers/layer.h"
#include "media/conformer.h"
#include "media/log_mel.h"
#include "ops/primitive.h"

namespace mi::media {
namespace {

constexpr const char* kGemmaAudioDefaults = R"({
  "hidden_size": 1024, "num_hidden_layers": 12, "num_attention_heads": 8, "hidden_act": "silu", "conv_kernel_size": 5,
  "subsampling_conv_channels": [128, 32], "residual_weight": 0.5, "attention_chunk_size": 12, "rms_norm_eps": 1e-6,
  "attention_context_left": 13, "attention_logit_cap": 50, "use_clipped_linears": true, "output_proj_dims": 1536})";
// 30 seconds, past which its processor cuts a sound off.
constexpr size_t kMaxSamples = 480'000;
// Tokens that go through the convolutions at a time.
constexpr int kRun = 64;

// Frames from `first` up to `end`, of a sound that has `total`.
struct Span {
  int first, end, total;

  // All that a convolution reads to make these, of an input that has so many.
  Span source(int before) const { return {std::max(0, 2 * first - 1), std::min(before, 2 * end), before}; }
};

// Three by three with a stride of two, then a layer norm and a ReLU.
class Halving {
 public:
  Halving(weights::Loader& loader, const std::string& path, int inputs, int outputs, float eps)
      : backend_(loader.backend()),
        channels_last_(loader.shape_of(path + ".conv.weight") == mx::Shape{outputs, 3, 3, inputs}),
        linear_(loader.convolution(path + ".conv",
                                   channels_last_ ? mx::Shape{outputs, 3, 3, inputs} : mx::Shape{outputs, inputs, 3, 3},
                                   false)),
        norm_(loader.layer_norm(path + ".norm", outputs, eps, false)) {}

  // [frames * bins, channels] of `from`, to the same of `to`.
  mx::array operator()(const mx::array& x, Span from, Span to) const {
    const int bins = x.shape(0) / (from.end - from.first), outside = x.shape(0);
    std::vector<uint32_t> rows;
    for (int frame = to.first; frame < to.end; ++frame) {
      for (int tap = 0; tap < bins / 2 * 9; ++tap) {
        const int time = 2 * frame + tap / 3 % 3 - 1, bin = tap / 9 * 2 + tap % 3 - 1;
        rows.push_back(time < 0 || time >= from.total || bin < 0 ? outside : (time - from.first) * bins + bin);
      }
    }
    mx::array windows = mx::unflatten(mx::take(mx::pad(x, {{0, 1}, {0, 0}}), ops::array_of(rows), 0), 0, {-1, 9});
    if (!channels_last_) windows = mx::swapaxes(windows, 1, 2);
    const mx::array sums = ops::project(backend_, mx::flatten(windows, 1, 2), {linear_})[0];
    return ops::clamp(backend_, ops::normalise(backend_, sums, norm_), 0, INFINITY);
  }

 private:
  ops::Backend backend_;
  bool channels_last_;
  ops::Linear linear_;
  ops::Norm norm_;
};

class AudioEncoder : public Encoder {
 public:
  AudioEncoder(const Order& order, const Json& config)
      : backend_(order.loader.backend()),
        bins_(config["subsampling_conv_channels"].list(2)[0].size(512)),
        hidden_(config["hidden_size"].size(1 << 16)),
        model_hidden_(order.hidden),
        mel_(backend_.host, bins_) {
    // At its default, no clamp that it sets changes anything.
    if (bins_ % 4 || config["gradient_clipping"].positive_or(1e10) < 1e10) {
      throw Error(Code::unsupported, "The audio_config must have a gradient_clipping of 1e10 or more, and a multiple ",
                  "of 4 as the first of its subsampling_conv_channels.");
    }
    weights::Loader& loader = order.loader;
    const std::string prefix = order.before("subsample_conv_projection."), stem = prefix + "subsample_conv_projection.";
    const int channels = config["subsampling_conv_channels"].list()[1].size(512);
    const int width = config["output_proj_dims"].size(1 << 16);
    const float eps = float(config["rms_norm_eps"].positive());
    halvings_ = {{loader, stem + "layer0", 1, bins_, eps}, {loader, stem + "layer1", bins_, channels, eps}};
    inward_ = loader.linear(stem + "input_proj_linear", hidden_, bins_ / 4 * channels, false, {.exact = true});
    for (int i = 0, count = config["num_hidden_layers"].count_or(0, layers::kMaxLayers); i < count; ++i)
      add_conformer_block(loader, config, join(prefix, "layers.", i, '.'), stages_);
    stages_.push_back([backend = backend_, outward = loader.linear(prefix + "output_proj", width, hidden_, true),
                       embedder = load_embedder(order, "embed_audio", width, eps)](const mx::array& x) {
      return embedder(ops::project(backend, x, {outward})[0]);
    });
  }

  Layout measure(const Item& item) const override {
    const size_t count = item.samples.size(), length = tokens_of(item);
    if (!length || count > kMaxSamples) {
      throw Error(Code::invalid_argument, "A sound has ", count, " samples, but this model's encoder takes from ",
                  LogMel::kHop + 1, " to ", kMaxSamples, ", which is 30 seconds. Cut a longer one into parts.");
    }
    if (!std::ranges::all_of(item.samples, [](float sample) { return std::isfinite(sample); }))
      throw Error(Code::invalid_argument, "A sound has samples that are NaN or infinite. They must be from -1 to 1.");
    // The most that a stage makes is some five arrays for each delay of its attention.
    const size_t values = std::max(64 * length * hidden_, size_t(10) * kRun * bins_ * bins_);
    return {int(length), 0, Lookahead::none, values * sizeof(float),
            length * model_hidden_ * mx::size_of(backend_.dtype)};
  }

  Encoding begin(const Item& item) const override {
    return [this, &item, parts = Features(), next = size_t(0)]() mutable -> std::optional<Features> {
      if (const int first = int(parts.size()) * kRun; !next && first < tokens_of(item)) {
        parts.emplace_back(embed(item, first)).eval();
        return std::nullopt;
      }
      parts = {stages_[next++](mx::concatenate(parts, 0))};
      mx::eval(parts);
      return next < stages_.size() ? std::nullopt : std::optional(parts);
    };
  }

 private:
  static int tokens_of(const Item& item) { return ceil_div(LogMel::frames_of(item.samples.size()), 4); }

  mx::array embed(const Item& item, int first) const {
    const int frames = LogMel::frames_of(item.samples.size()), total = tokens_of(item);
    const Span tokens{first, std::min(first + kRun, total), total};
    const Span halved = tokens.source(ceil_div(frames, 2)), whole = halved.source(frames);
    mx::array mel = ops::allocate({(whole.end - whole.first) * bins_, 1}, mx::float32);
    mel_(item.samples, whole.first, whole.end - whole.first, mel.data<float>());
    const mx::array x = halvings_[1](halvings_[0](mx::astype(mel, backend_.dtype), whole, halved), halved, tokens);
    return ops::project(backend_, mx::reshape(x, {tokens.end - first, -1}), {inward_})[0];
  }

  const ops::Backend backend_;
  const int bins_, hidden_, model_hidden_;
  const LogMel mel_;
  std::vector<Halving> halvings_;
  ops::Linear inward_;
  std::vector<Stage> stages_;
};

}  // namespace

std::unique_ptr<Encoder> build_gemma4_audio(const Order& order) {
  return std::make_unique<AudioEncoder>(order, order.config.with(kGemmaAudioDefaults));
}

}  // namespace mi::media
