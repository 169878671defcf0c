#pragma once

#include "weights/loader.h"
#include "weights/tensor_writer.h"

namespace mi::weights {

// Sends what a loader would read into memory to a safetensors file instead, under the names that mlx-lm gives it.
class Conversion {
 public:
  // The loader has built its model, with the precision `wanted`.
  Conversion(Loader& loader, Precision wanted, const std::string& path);

  // Writes for a few tens of milliseconds. Returns whether anything is left.
  bool write_slice();
  // Commits the file, and returns the "quantization" of its config, as JSON.
  std::string finish();

  size_t bytes_read() const { return loader_.bytes_read() + bytes_copied_; }
  size_t bytes_to_read() const { return loader_.bytes_to_read() + bytes_to_copy_; }

 private:
  ops::Format format_for(const Transfer& transfer) const;
  void divert(Transfer& transfer, std::vector<Transfer>& added);

  Loader& loader_;
  Precision wanted_;
  std::shared_ptr<TensorWriter> writer_ = std::make_shared<TensorWriter>();
  // By module.
  std::map<std::string, ops::Format> formats_;
  // What the language model does not read, such as a vision tower, is kept as it is.
  std::vector<StoredTensor> copies_;
  size_t copied_of_last_ = 0, bytes_copied_ = 0, bytes_to_copy_ = 0;
};

}  // namespace mi::weights
