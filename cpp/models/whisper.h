#pragma once

#include "models/model.h"
#include "models/whisper_config.h"

namespace mi::models {

// In stages, so that a window can take turns with other work.
class WhisperEncoder {
 public:
  WhisperEncoder(const WhisperConfig& config, weights::Loader& loader);
  ~WhisperEncoder();

  const ops::Backend& backend() const { return backend_; }
  const WhisperConfig& config() const { return config_; }
  // Of the memory that `block` works in, and of that which the decoder reads.
  ops::KvShape own_shape() const { return shape_of(1, config_.encoder.heads); }
  ops::KvShape decoder_shape() const { return shape_of(config_.decoder.layers, config_.decoder.heads); }

  // [2 * positions, mel bins] to [positions, width].
  mx::array embed(const mx::array& mel) const;
  // The result must be evaluated before `own` is used again.
  mx::array block(int layer, const mx::array& x, ops::Memory& own) const;
  // The last block's output to the encoder's.
  mx::array finish(const mx::array& x) const;
  // Writes the keys and values that one of the decoder's layers takes from the encoder's output. Evaluate the result.
  std::vector<mx::array> remember(int layer, const mx::array& encoded, ops::Memory& memory) const;

 private:
  struct Weights;

  ops::KvShape shape_of(int layers, int heads) const;

  ops::Backend backend_;
  WhisperConfig config_;
  std::unique_ptr<const Weights> weights_;
};

// Each segment of its batches needs a Source.
std::unique_ptr<LanguageModel> build_whisper_decoder(const WhisperConfig& config, weights::Loader& loader);

struct AttentionHead {
  int layer, head;
};

// The decoder's heads that follow the audio: those stored with the weights, or else all of its second half.
std::vector<AttentionHead> read_alignment_heads(const WhisperConfig& config, weights::Loader& loader);

}  // namespace mi::models
