#include "media/log_mel.h"

#include <cmath>
#include <numbers>

namespace mi::media {
namespace {

// The window is padded with zeros to the length of the transform.
constexpr int kWindow = 2 * LogMel::kHop, kTransform = 512, kFrequencies = kTransform / 2 + 1;
constexpr double kHighest = 8000, kTurn = 2 * std::numbers::pi;
constexpr float kFloor = 1e-3f;

// For each frequency its cosine and its sine, under a periodic Hann window.
cpu::FloatMatrix make_transform(const cpu::Kernels& kernels) {
  std::vector<float> weights(2 * kFrequencies * kWindow);
  for (int i = 0; i < kWindow; ++i) {
    const double hann = (1 - std::cos(kTurn * i / kWindow)) / 2;
    for (int frequency = 0; frequency < kFrequencies; ++frequency) {
      const double angle = kTurn * frequency * i / kTransform;
      weights[2 * frequency * kWindow + i] = float(hann * std::cos(angle));
      weights[(2 * frequency + 1) * kWindow + i] = float(hann * std::sin(angle));
    }
  }
  return {kernels, weights.data(), 2 * kFrequencies, kWindow};
}

// Triangles of height 1, whose corners are evenly spaced in log(1 + hertz / 700).
cpu::FloatMatrix make_filters(const cpu::Kernels& kernels, int bins) {
  const auto corner = [&](int index) { return 700 * std::expm1(std::log1p(kHighest / 700) * index / (bins + 1)); };
  std::vector<float> weights(bins * kFrequencies);
  for (int at = 0; at < int(weights.size()); ++at) {
    const int bin = at / kFrequencies;
    const double peak = corner(bin + 1), hertz = kHighest * (at % kFrequencies) / (kFrequencies - 1);
    weights[at] = float(std::max(0.0, 1 - (hertz - peak) / (corner(hertz < peak ? bin : bin + 2) - peak)));
  }
  return {kernels, weights.data(), bins, kFrequencies};
}

}  // namespace

LogMel::LogMel(const cpu::Context& context, int bins)
    : context_(context), transform_(make_transform(*context.kernels)), filters_(make_filters(*context.kernels, bins)) {}

void LogMel::operator()(std::span<const float> samples, int first, int count, float* out) const {
  std::vector<float> signal((count + 1) * kHop), spectra(size_t(count) * 2 * kFrequencies);
  const int silent = first ? 0 : kHop;
  std::copy_n(&samples[(first - 1) * kHop + silent], signal.size() - silent, &signal[silent]);
  transform_.apply(context_, signal.data(), count, kHop, spectra.data());
  for (size_t i = 0; i < spectra.size() / 2; ++i) spectra[i] = std::hypot(spectra[2 * i], spectra[2 * i + 1]);
  filters_.apply(context_, spectra.data(), count, kFrequencies, out);
  for (int i = 0; i < count * filters_.outputs(); ++i) out[i] = std::log(out[i] + kFloor);
}

}  // namespace mi::media
