#pragma once

#include <array>
#include <vector>

#include "base/digest.h"

namespace mi::media {

enum class Kind { picture, sound };

// A picture or a sound, as its encoder takes it. It holds no array of MLX's, so any thread may own it.
struct Item {
  Kind kind;
  // The tokens of the prompt that stand in for it.
  int start, length;
  // Of its pixels or samples.
  Digest key;

  // RGB, as [frames][height][width][3]. The encoder reads (pixel - mean) / deviation.
  std::vector<uint8_t> pixels = {};
  int frames = 0, height = 0, width = 0;
  std::array<float, 3> mean = {}, deviation = {};

  // At 16 kHz.
  std::vector<float> samples = {};

  int end() const { return start + length; }
  // Of all in it that decides its features.
  Digest content() const {
    const int sizes[] = {int(kind), frames, height, width, int(samples.size())};
    return key.then(sizes, sizeof sizes).then(&mean, sizeof mean).then(&deviation, sizeof deviation);
  }
};

}  // namespace mi::media
