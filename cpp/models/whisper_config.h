#pragma once

#include "weights/loader.h"

namespace mi::models {

struct WhisperConfig {
  struct Stack {
    int layers, heads, intermediate, positions;
  };

  int mel_bins, width, vocab;
  Stack encoder, decoder;
  bool tied;

  // Takes the keys of transformers, or those of OpenAI's code, which mlx-whisper keeps.
  static WhisperConfig parse(const Json& config);
};

// What a checkpoint calls the modules.
struct WhisperNames {
  std::string encoder, decoder;
  const char *blocks, *self, *self_norm, *cross, *cross_norm, *query, *key, *value, *output, *mlp_norm, *up, *down;
  const char *encoder_norm, *decoder_norm, *tokens, *positions;
  bool taps_last;

  static WhisperNames of(const weights::Loader& loader);
};

}  // namespace mi::models
