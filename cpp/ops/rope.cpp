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

mx::array Rope::rotations_at(std::span<const Point> points) const {
  std::vector<float> rotations(points.size() * 2 * pairs());
  for (float* cosines = rotations.data(); const Point& point : points) {
    for (int i = 0; i < pairs(); ++i) {
      const float angle = float(point[axes.empty() ? 0 : axes[i]]) * frequencies[i];
      cosines[i] = gain * std::cos(angle);
      cosines[pairs() + i] = gain * std::sin(angle);
    }
    cosines += 2 * pairs();
  }
  return mx::array(rotations.begin(), {int(points.size()), 2 * pairs()}, mx::float32);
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

mx::array rotate_by(const mx::array& heads, const mx::array& rotations) {
  const int pairs = rotations.shape(1) / 2;
  const std::vector<mx::array> by = mx::split(rotations, 2, 1);
  const mx::Shape cuts = heads.shape(3) > 2 * pairs ? mx::Shape{pairs, 2 * pairs} : mx::Shape{pairs};
  std::vector<mx::array> parts = mx::split(mx::astype(heads, mx::float32), cuts, 3);
  const mx::array first = parts[0], second = parts[1];
  parts[0] = first * by[0] - second * by[1];
  parts[1] = second * by[0] + first * by[1];
  return mx::astype(mx::concatenate(std::move(parts), 3), heads.dtype());
}

}  // namespace mi::ops
