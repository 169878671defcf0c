#pragma once

#include <optional>

#include "engine/listener.h"
#include "speech/vad.h"

namespace mi::engine {

// Voice detection for one recording. The weights are read at its first use.
struct Detector {
  std::string weights_path;
  std::optional<speech::Vad> vad = {};
};

// Gives the chance of speech in each of the next whole chunks. Callable from any thread.
void detect_speech(std::shared_ptr<Detector> detector, std::vector<float> samples,
                   std::shared_ptr<Listener<Nothing, std::vector<float>>> listener);

}  // namespace mi::engine
