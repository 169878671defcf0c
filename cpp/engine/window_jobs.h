#pragma once

// What Whisper's decoder is asked of a window. Submit each to the window's Transcriber.

#include "engine/window_request.h"
#include "speech/search.h"

namespace mi::engine {

// The chance that each of the candidates follows the prompt, among the candidates.
std::shared_ptr<Request> weigh_tokens(WindowPrompt prompt, std::vector<uint32_t> candidates,
                                      std::shared_ptr<Listener<Nothing, std::vector<float>>> listener);

struct DecodingSpec {
  // The chance of `no_speech_token` is read at this token of the prompt.
  int start_index;
  uint32_t no_speech_token;
  speech::SearchOptions search;
};

struct Decoded {
  speech::Hypothesis best;
  float no_speech;
};

std::shared_ptr<Request> decode_window(WindowPrompt prompt, DecodingSpec spec,
                                       std::shared_ptr<Listener<Nothing, Decoded>> listener);

// After `start_index`, the prompt holds the text and then the end token.
struct AlignmentSpec {
  int start_index;
  // Those of the window that hold audio.
  int positions;
  std::vector<models::AttentionHead> heads;
};

struct Alignment {
  // The position at which each of the text's tokens starts, and then that at which the last one ends.
  std::vector<uint32_t> starts;
  std::vector<float> probabilities;
};

std::shared_ptr<Request> align_window(WindowPrompt prompt, AlignmentSpec spec,
                                      std::shared_ptr<Listener<Nothing, Alignment>> listener);

}  // namespace mi::engine
