#pragma once

#include "media/vision.h"

namespace mi::media {

// Qwen's processors allow so many by default, and no other family's as many.
constexpr int kMaxPatches = 1 << 16;

// Runs a vision transformer that is complete.
std::unique_ptr<Encoder> vision_encoder(Vision vision);

}  // namespace mi::media
