#include "weights/tensor_writer.h"

#include <bit>

#include "base/error.h"
#include "base/math.h"

namespace mi::weights {

void TensorWriter::declare(const std::string& name, const std::string& dtype_name, const mx::Shape& shape,
                           size_t bytes) {
  entries_.insert({name, {dtype_name, shape, bytes}});
}

void TensorWriter::declare(const std::string& name, mx::Dtype dtype, const mx::Shape& shape) {
  size_t bytes = mx::size_of(dtype);
  for (const int extent : shape) bytes *= extent;
  declare(name, spelling_of(dtype), shape, bytes);
}

void TensorWriter::open(const std::string& path) {
  std::string header = R"({"__metadata__":{"format":"mlx"})";
  size_t offset = 0;
  // Sizes that are multiples of 8 go first, then of 4 and of 2: so every tensor is aligned for readers that map the
  // file.
  for (int alignment = 3; alignment >= 0; --alignment) {
    for (auto& [name, entry] : entries_) {
      if (std::min(std::countr_zero(entry.bytes), 3) != alignment) continue;
      entry.offset = std::exchange(offset, offset + entry.bytes);
      header += join(',', json_quote(name), R"(:{"dtype":)", json_quote(entry.dtype_name), R"(,"shape":)",
                     describe(entry.shape), R"(,"data_offsets":[)", entry.offset, ',', offset, "]}");
    }
  }
  header += '}';
  header.resize(round_up(header.size(), 8), ' ');
  const uint64_t length = header.size();
  file_.emplace(path);
  file_->write(&length, sizeof length);
  file_->write(header.data(), length);
  data_start_ = sizeof length + length;
}

void TensorWriter::write(const std::string& name, size_t offset, const void* data, size_t bytes) const {
  file_->write_at(data_start_ + entries_.at(name).offset + offset, data, bytes);
}

void write_safetensors(const std::string& path, const std::map<std::string, mx::array>& tensors) {
  TensorWriter writer;
  for (const auto& [name, array] : tensors) writer.declare(name, array.dtype(), array.shape());
  writer.open(path);
  for (const auto& [name, array] : tensors) {
    if (array.nbytes()) writer.write(name, 0, array.data<void>(), array.nbytes());
  }
  writer.commit();
}

}  // namespace mi::weights
