#pragma once

#include <span>

#include "cpu/float_matrix.h"

namespace mi::speech {

// Whisper's log-mel spectrogram of 16 kHz samples, computed by the host. The Fourier transform is a matrix product,
// which at this size our kernels finish sooner than a plain FFT would.
class Mel {
 public:
  static constexpr int kHop = 160;

  Mel(const cpu::Context& context, int bins);

  // Writes out[frames][bins], for the samples padded with silence. There are at most frames * kHop of them.
  void operator()(std::span<const float> samples, int frames, float* out) const;

 private:
  cpu::Context context_;
  cpu::FloatMatrix transform_, filters_;
};

}  // namespace mi::speech
