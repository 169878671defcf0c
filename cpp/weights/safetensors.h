#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "base/digest.h"
#include "base/folder.h"
#include "base/json.h"
#include "base/mlx.h"

namespace mi::weights {

// A tensor that is still on disk. Its bytes are known to lie within the file.
struct StoredTensor {
  std::shared_ptr<const File> file;
  std::string name;
  // As the file spells it, and as MLX does if we read that type.
  std::string dtype_name;
  std::optional<mx::Dtype> dtype;
  mx::Shape shape;
  size_t offset, bytes;
  // NumPy's archives may hold such arrays.
  bool column_major = false;
  // In a GGUF file, the size of the heads whose rows are reordered; or 0.
  int interleaved = 0;

  // Needs a `dtype`.
  mx::array read() const;
  // `digest`, followed by up to `most` bytes from each of its start, its middle and its end.
  Digest sampled(Digest digest, size_t most) const;
};

using StoredTensors = std::map<std::string, StoredTensor>;

// Reads the header alone. Throws INVALID_MODEL, naming the file, if it is damaged or cut short.
StoredTensors open_safetensors(const std::shared_ptr<const File>& file);
inline StoredTensors open_safetensors(const std::string& path) {
  return open_safetensors(std::make_shared<const File>(path));
}

// The tensors of GGUF files, from the table that lib/gguf makes of their headers. It is a header of safetensors, in
// which each entry names its `file`, and may be `interleaved`.
StoredTensors open_listed(const Folder& folder, const Json& table);

// Of a type that we read.
const char* spelling_of(mx::Dtype dtype);

// Such as "[2, 3]".
std::string describe(const mx::Shape& shape);

}  // namespace mi::weights
