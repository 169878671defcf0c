#pragma once

#include <string>

#include "base/json.h"

namespace mi::weights {

// The width of a matrix's codes and the size of its groups. No bits means floats.
struct Precision {
  int bits = 0, group = 0;
};

// The "quantization" entry of a config, as mlx-lm writes it: defaults, and overrides by module path.
class StoredPrecisions {
 public:
  // Throws UNSUPPORTED for any scheme but MLX's affine one.
  explicit StoredPrecisions(const Json& config);

  // No bits if the checkpoint is not quantized.
  Precision standard() const { return standard_; }
  // For a module that has scales. Its override may be under its name in the file, or under ours.
  Precision of(const std::string& stored_path, const std::string& path) const;

 private:
  Json settings_;
  Precision standard_;
};

// What to quantize a matrix of floats to while loading. `wanted.group` of 0 leaves the choice open.
Precision precision_for(Precision wanted, int inputs, bool sensitive);

}  // namespace mi::weights
