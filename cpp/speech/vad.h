#pragma once

#include <array>
#include <span>
#include <string>

#include "cpu/float_matrix.h"

namespace mi::speech {

// Silero VAD, following one recording at 16 kHz. It is small and partly recurrent, so the host runs it.
class Vad {
 public:
  static constexpr int kChunk = 512;

  // Throws INVALID_MODEL unless the file holds Silero's weights.
  Vad(const cpu::Context& context, const std::string& weights_path);

  // The chance of speech in each of the recording's next whole chunks.
  std::vector<float> operator()(std::span<const float> samples);

 private:
  static constexpr int kContext = 64, kState = 128;

  std::vector<float> gate_inputs(const float* samples, int chunks) const;
  float advance(const float* inputs);

  cpu::Context context_;
  // The transform, four convolutions, the LSTM's two matrices, and the output.
  std::vector<cpu::FloatMatrix> layers_;
  std::array<float, kContext> last_samples_{};
  std::array<float, kState> hidden_{}, cell_{};
};

}  // namespace mi::speech
