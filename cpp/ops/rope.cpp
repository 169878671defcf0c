#include "ops/rope.h"

#include <cmath>

namespace mi::ops {
namespace {

mx::array inverses(const std::vector<float>& values) {
  std::vector<float> inverted;
  for (const float value : values) inverted.push_back(1 / value);
  return mx::array(inverted.begin(), {int(inverted.size())}, mx::float32);
}

}  // namespace

Rope::Rope(std::vector<float> radians_per_position, float cosine_gain, bool neighbours)
    : frequencies(std::move(radians_per_position)),
      gain(cosine_gain),
      interleaved(neighbours),
      periods(inverses(frequencies)) {}

void Rope::append_rotations(int first, int end, std::vector<float>& rotations) const {
  for (int at = first; at < end; ++at) {
    for (const float frequency : frequencies) rotations.push_back(gain * std::cos(float(at) * frequency));
    for (const float frequency : frequencies) rotations.push_back(gain * std::sin(float(at) * frequency));
  }
}

mx::array Rope::rotate(const mx::array& heads, int position) const {
  const mx::array rotated = mx::fast::rope(heads, 2 * pairs(), interleaved, std::nullopt, 1, position, periods);
  if (gain == 1) return rotated;
  std::vector<float> gains(2 * pairs(), gain);
  gains.resize(heads.shape(3), 1);
  return mx::astype(rotated * mx::array(gains.begin(), {heads.shape(3)}), heads.dtype());
}

}  // namespace mi::ops
