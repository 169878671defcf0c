#pragma once

#include <set>

#include "weights/safetensors.h"

namespace mi::weights {

constexpr const char* kMismatch = " The weights and config.json do not belong together: download the model again.";

// A checkpoint's tensors, and which of them the model has a place for.
class Tensors {
 public:
  explicit Tensors(StoredTensors all) : all_(std::move(all)) {}

  const StoredTensors& all() const { return all_; }
  bool has(const std::string& name) const { return all_.contains(name); }
  // Throws INVALID_MODEL if it is absent.
  const StoredTensor& at(const std::string& name) const;

  // Counts it as used if it has that shape, axes of 1 aside. `detail` says why, in the error if it has not.
  const StoredTensor& take_any(const std::string& name, const mx::Shape& shape, const std::string& detail = "");
  // Its type too must be this one, or else any float type.
  const StoredTensor& take(const std::string& name, const mx::Shape& shape, std::optional<mx::Dtype> dtype = {},
                           const std::string& detail = "");
  // Counts the tensor of this name as used, and all of the module of this name.
  void ignore(const std::string& name);
  // Null if there is none.
  const StoredTensor* first_unused() const;

 private:
  StoredTensors all_;
  std::set<std::string> used_;
};

}  // namespace mi::weights
