#include "speech/mel.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "cpu/pool.h"

namespace mi::speech {
namespace {

constexpr int kWindow = 400, kFrequencies = kWindow / 2 + 1, kBlockFrames = 48;
constexpr double kHertzPerFrequency = 16000.0 / kWindow;
constexpr float kLeastPower = 1e-10f;
// Orders of magnitude kept below the loudest value.
constexpr float kRange = 8;

// The cosines and then the sines, under a periodic Hann window.
cpu::FloatMatrix make_transform(const cpu::Kernels& kernels) {
  double cosines[kWindow];
  for (int i = 0; i < kWindow; ++i) cosines[i] = std::cos(2 * std::numbers::pi * i / kWindow);
  std::vector<float> weights;
  for (const int phase : {0, kWindow / 4}) {
    for (int frequency = 0; frequency < kFrequencies; ++frequency) {
      for (int i = 0; i < kWindow; ++i)
        weights.push_back(float((1 - cosines[i]) / 2 * cosines[(frequency * i + phase) % kWindow]));
    }
  }
  return {kernels, weights.data(), 2 * kFrequencies, kWindow};
}

// Triangles of equal area up to 8 kHz, evenly spaced on Slaney's scale: linear to 1 kHz (15 mel), logarithmic above.
cpu::FloatMatrix make_filters(const cpu::Kernels& kernels, int bins) {
  const double log_step = std::log(6.4) / 27, last = 15 + std::log(8.0) / log_step;
  const auto edge = [&](int index) {
    const double mel = last * index / (bins + 1);
    return mel < 15 ? mel * 1000 / 15 : 1000 * std::exp((mel - 15) * log_step);
  };
  std::vector<float> weights;
  for (int bin = 0; bin < bins; ++bin) {
    const double low = edge(bin), peak = edge(bin + 1), high = edge(bin + 2);
    for (int frequency = 0; frequency < kFrequencies; ++frequency) {
      const double hertz = frequency * kHertzPerFrequency;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      weights.push_back(float(std::max(height, 0.0) * 2 / (high - low)));
    }
  }
  return {kernels, weights.data(), bins, kFrequencies};
}

}  // namespace

Mel::Mel(const cpu::Context& context, int bins)
    : context_(context), transform_(make_transform(*context.kernels)), filters_(make_filters(*context.kernels, bins)) {}

void Mel::operator()(std::span<const float> samples, int frames, float* out) const {
  const int bins = filters_.outputs(), last = frames * kHop - 1;
  const int audible = std::min(frames, ceil_div(int(samples.size()) + kWindow / 2, kHop));
  cpu::parallel_for(context_.threads, ceil_div(audible, kBlockFrames), [&](int block) {
    const int first = block * kBlockFrames, rows = std::min(kBlockFrames, audible - first);
    // A frame is centred on its time, and the padded recording is mirrored at both ends.
    std::vector<float> signal((rows - 1) * kHop + kWindow), spectra(size_t(rows) * transform_.outputs());
    for (int i = 0; i < int(signal.size()); ++i) {
      const size_t at = last - std::abs(last - std::abs(first * kHop + i - kWindow / 2));
      signal[i] = at < samples.size() ? samples[at] : 0;
    }
    const cpu::Context alone{context_.kernels, 1};
    transform_.apply(alone, signal.data(), rows, kHop, spectra.data());
    for (int row = 0; row < rows; ++row) {
      float* parts = &spectra[size_t(row) * transform_.outputs()];
      for (int i = 0; i < kFrequencies; ++i)
        parts[i] = parts[i] * parts[i] + parts[kFrequencies + i] * parts[kFrequencies + i];
    }
    float* powers = out + size_t(first) * bins;
    filters_.apply(alone, spectra.data(), rows, transform_.outputs(), powers);
    for (int i = 0; i < rows * bins; ++i)
      powers[i] = std::log(std::max(powers[i], kLeastPower)) * std::numbers::log10e_v<float>;
  });
  std::fill(out + size_t(audible) * bins, out + size_t(frames) * bins, std::log10(kLeastPower));

  const float floor = context_.kernels->max(out, frames * bins) - kRange;
  for (int i = 0; i < frames * bins; ++i) out[i] = (std::max(out[i], floor) + 4) / 4;
}

}  // namespace mi::speech
