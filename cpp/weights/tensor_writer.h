#pragma once

#include "weights/safetensors.h"

namespace mi::weights {

// A new safetensors file, whose tensors are all declared first, and then filled in any order by any threads.
class TensorWriter {
 public:
  // A name that is declared again keeps its first description.
  void declare(const std::string& name, const std::string& dtype_name, const mx::Shape& shape, size_t bytes);
  void declare(const std::string& name, mx::Dtype dtype, const mx::Shape& shape);

  void open(const std::string& path);
  // `offset` counts from the tensor's first byte.
  void write(const std::string& name, size_t offset, const void* data, size_t bytes) const;
  // The file appears only now.
  void commit() { file_->commit(); }

 private:
  struct Entry {
    std::string dtype_name;
    mx::Shape shape;
    size_t bytes, offset = 0;
  };

  std::map<std::string, Entry> entries_;
  std::optional<NewFile> file_;
  size_t data_start_ = 0;
};

// The arrays must be evaluated and row-major.
void write_safetensors(const std::string& path, const std::map<std::string, mx::array>& tensors);

}  // namespace mi::weights
