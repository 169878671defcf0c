#pragma once

#include <string>

#include "base/json.h"
#include "cpu/matrix.h"

namespace mi::weights {

// The width of a matrix's codes and the size of its groups. No bits means floats.
struct Precision {
  int bits = 0, group = 0;
  cpu::Coding mode = cpu::Coding::affine;
};

// The option quantize: "affine", "mxfp4" or "trellis". A `group` of 0 leaves the choice open. Throws INVALID_ARGUMENT
// if the mode has no such widths.
Precision wanted_precision(const std::string& mode, int bits, int group);

// As a config spells it. Both trellises are "trellis".
const char* name_of(cpu::Coding mode);

// The "quantization" entry of a config, as mlx-lm writes it: defaults, and overrides by module path.
class StoredPrecisions {
 public:
  // Throws UNSUPPORTED for any scheme but MLX's modes, the trellis and gpt-oss's mxfp4.
  explicit StoredPrecisions(const Json& config);

  // No bits if the checkpoint is not quantized.
  Precision standard() const { return standard_; }
  // For a module that has scales. Its override may be under its name in the file, or under ours.
  Precision of(const std::string& stored_path, const std::string& path) const;

 private:
  Json settings_;
  Precision standard_;
};

// What to quantize a matrix of floats to. One that is sensitive, or whose shape does not suit the mode, is affine; and
// one that has no whole groups stays as it is.
Precision precision_for(Precision wanted, int outputs, int inputs, bool sensitive);

}  // namespace mi::weights
