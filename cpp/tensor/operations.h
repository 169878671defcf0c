#pragma once

#include <string>
#include <vector>

#include "base/mlx.h"

namespace mi::tensor {

// The public name of each type, and back. Both throw for a type that a Tensor cannot have.
std::string name_of(mx::Dtype dtype);
mx::Dtype dtype_named(const std::string& name);

// One of Tensor's operations, with everything but its tensors. lib/tensor has checked the types of the settings.
struct Operation {
  std::string name;
  // Each is a list; an absent setting is an empty one, and a flag is 0 or 1.
  std::vector<std::vector<double>> settings;
  // For `astype`.
  std::string dtype;

  // Builds the lazy results. Throws INVALID_ARGUMENT if the tensors do not suit it.
  std::vector<mx::array> apply(const std::vector<mx::array>& inputs, mx::Stream stream) const;
  // The checks that need the inputs' values, and that MLX leaves out.
  void check_values(const std::vector<mx::array>& inputs) const;
};

}  // namespace mi::tensor
