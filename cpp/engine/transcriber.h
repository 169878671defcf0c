#pragma once

#include "engine/runner.h"
#include "engine/weights_load.h"
#include "models/whisper.h"
#include "speech/mel.h"

namespace mi::engine {

// Some audio as the decoder reads it: every layer's keys and values, which all its sequences share.
struct Window {
  std::optional<ops::Memory> memory;
};

using WindowListener = Listener<Nothing, std::shared_ptr<Window>>;

// A loaded Whisper. Its decoder is run like any language model; its encoder takes one window at a time, layer by layer.
// Call it on the engine thread only.
class Transcriber : public std::enable_shared_from_this<Transcriber> {
 public:
  Transcriber(std::unique_ptr<models::WhisperEncoder> encoder, std::unique_ptr<models::LanguageModel> decoder,
              std::shared_ptr<const ops::KvPlan> plan);

  // Pads the samples with silence to `positions` of the encoder.
  void encode(std::vector<float> samples, int positions, std::shared_ptr<WindowListener> listener);
  void submit(std::shared_ptr<Request> request) { runner_->submit(std::move(request)); }
  // Fails all work with DISPOSED, and frees the model and its windows. Safe to repeat.
  void dispose();

 private:
  struct Encoding {
    std::vector<float> samples;
    int positions;
    std::shared_ptr<WindowListener> listener;
    int stage = 0;
    std::optional<mx::array> x = {};
    std::optional<ops::Memory> memory = {};
  };

  void turn();
  // Runs a stage of the first encoding, and reports its end.
  void advance_first();
  // Returns whether that was the last stage.
  bool advance(Encoding& job) const;

  std::unique_ptr<models::WhisperEncoder> encoder_;
  speech::Mel mel_;
  std::shared_ptr<Runner> runner_;
  std::deque<Encoding> encodings_;
  std::vector<std::weak_ptr<Window>> windows_;
};

struct LoadedWhisper {
  std::shared_ptr<Transcriber> transcriber;
  models::WhisperConfig config;
  std::vector<models::AttentionHead> alignment_heads;
  std::string device;
  size_t weight_bytes;
  int batch_windows;
};

// Callable from any thread.
void load_whisper(WeightsSpec spec, std::shared_ptr<Listener<LoadProgress, LoadedWhisper>> listener);

}  // namespace mi::engine
