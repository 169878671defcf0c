#pragma once

namespace mi::models {

// On what config.json may ask for.
constexpr int kMaxLayers = 1024, kMaxHeads = 1024, kMaxExperts = 1024, kMaxWidth = 1 << 20, kMaxVocab = 1 << 22;

}  // namespace mi::models
