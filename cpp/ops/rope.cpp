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
      radians(frequencies.begin(), {pairs()}, mx::float32),
      periods(inverses(frequencies)) {}

void Rope::append_rotations(int first, int end, std::vector<float>& rotations) const {
  for (int at = first; at < end; ++at) {
    for (const float frequency : frequencies) rotations.push_back(gain * std::cos(float(at) * frequency));
    for (const float frequency : frequencies) rotations.push_back(gain * std::sin(float(at) * frequency));
  }
}

mx::array Rope::rotate(const mx::array& heads, int position) const {
  return amplify(mx::fast::rope(heads, 2 * pairs(), interleaved, std::nullopt, 1, position, periods));
}

mx::array Rope::rotate(const mx::array& heads, const mx::array& positions) const {
  const mx::array batch = mx::swapaxes(heads, 0, 2);
  return mx::swapaxes(amplify(mx::fast::rope(batch, 2 * pairs(), interleaved, std::nullopt, 1, positions, periods)), 0,
                      2);
}

mx::array Rope::amplify(const mx::array& rotated) const {
  if (gain == 1) return rotated;
  std::vector<float> gains(2 * pairs(), gain);
  gains.resize(rotated.shape(3), 1);
  return mx::astype(rotated * mx::array(gains.begin(), {rotated.shape(3)}), rotated.dtype());
}

}  // namespace mi::ops
