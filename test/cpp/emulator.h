#pragma once

#include "gpu/runtime.h"

namespace mi::test {

// Runs the GPU kernels on MLX's CPU stream, compiled by the system's C++ compiler over test/cpp/emulated/. That shows
// their indexing and arithmetic, but not their races, and not whether a GPU's compiler accepts them.
class Emulator : public gpu::Runtime {
 public:
  // `edit` may change the text of each file.
  explicit Emulator(bool has_tensor_cores, std::function<std::string(std::string)> edit = std::identity())
      : Runtime("emulated", has_tensor_cores), edit_(std::move(edit)) {}

 private:
  std::string read(const std::string& file) const override;
  Kernel compile(const gpu::Variant& variant, const std::string& entry, const std::string& text) override;

  std::function<std::string(std::string)> edit_;
};

}  // namespace mi::test
