#pragma once

#include <span>

#include "cpu/float_matrix.h"

namespace mi::media {

// Gemma 4's log-mel spectrogram of 16 kHz samples, computed by the host. Unlike Whisper's it is of magnitudes, on HTK's
// scale, and no frame depends on another.
class LogMel {
 public:
  static constexpr int kHop = 160;

  LogMel(const cpu::Context& context, int bins);

  // Of that many samples. A frame needs all of its window but what lies before the start, and one sample more.
  static int frames_of(size_t samples) { return samples ? int((samples - 1) / kHop) : 0; }
  // Writes out[count][bins], from the frame `first` on.
  void operator()(std::span<const float> samples, int first, int count, float* out) const;

 private:
  cpu::Context context_;
  cpu::FloatMatrix transform_, filters_;
};

}  // namespace mi::media
