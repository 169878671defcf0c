#pragma once

#include <array>
#include <span>
#include <vector>

#include "base/mlx.h"

namespace mi::ops {

// Where a token lies on each of three axes: for a picture, its time, row and column.
using Point = std::array<int, 3>;

// Rotary position embedding of the first values of a head, two for each frequency.
struct Rope {
  Rope(std::vector<float> radians_per_position, float cosine_gain, bool neighbours = false);

  int pairs() const { return int(frequencies.size()); }
  // For our kernels: the cosines and then the sines of each position from `first` up to `end`.
  void append_rotations(int first, int end, std::vector<float>& rotations) const;
  // The same for points, as float32 [points, 2 * pairs].
  mx::array rotations_at(std::span<const Point> points) const;
  // In stock MLX, of [1, heads, tokens, dim] whose first token is at `position`.
  mx::array rotate(const mx::array& heads, int position) const;
  // The same, with an int32 position for each token.
  mx::array rotate(const mx::array& heads, const mx::array& positions) const;

  std::vector<float> frequencies;
  // Multiplies the cosines and sines.
  float gain;
  // A pair is two neighbours, or else values `pairs()` apart.
  bool interleaved;
  // The frequencies, for our GPU kernels, and their inverses, for MLX's own op.
  mx::array radians, periods;
  // For each pair, the axis of a point by which it turns. If there are none, it is the first.
  std::vector<int> axes;

 private:
  mx::array amplify(const mx::array& rotated) const;
};

// In stock MLX, [1, heads, tokens, dim] by what `rotations_at` gave, for pairs that are not interleaved.
mx::array rotate_by(const mx::array& heads, const mx::array& rotations);

}  // namespace mi::ops
