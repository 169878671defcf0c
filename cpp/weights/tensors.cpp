#include "weights/tensors.h"

#include "base/error.h"
#include "ops/matrix.h"

namespace mi::weights {
namespace {

std::vector<int> squeezed(const mx::Shape& shape) {
  std::vector<int> extents(shape.begin(), shape.end());
  std::erase(extents, 1);
  return extents;
}

}  // namespace

const StoredTensor& Tensors::at(const std::string& name) const {
  if (!has(name)) throw Error(Code::invalid_model, "The checkpoint lacks the tensor ", name, ".", kMismatch);
  return all_.at(name);
}

const StoredTensor& Tensors::take_any(const std::string& name, const mx::Shape& shape, const std::string& detail) {
  const StoredTensor& tensor = at(name);
  if (squeezed(tensor.shape) != squeezed(shape)) {
    throw Error(Code::invalid_model, "In ", tensor.file->path(), ", the tensor ", name, " has the shape ",
                describe(tensor.shape), ", but config.json calls for ", describe(shape), detail, ".", kMismatch);
  }
  if (tensor.column_major) {
    throw Error(Code::unsupported, "In ", tensor.file->path(), ", the tensor ", name,
                " is stored by columns. Save the weights as safetensors.");
  }
  used_.insert(name);
  return tensor;
}

const StoredTensor& Tensors::take(const std::string& name, const mx::Shape& shape, std::optional<mx::Dtype> dtype,
                                  const std::string& detail) {
  const StoredTensor& tensor = at(name);
  if (!tensor.dtype || (dtype ? *tensor.dtype != *dtype : !ops::real_of(*tensor.dtype))) {
    throw Error(Code::invalid_model, "In ", tensor.file->path(), ", the tensor ", name, " has the type ",
                tensor.dtype_name,
                ". Weights must be F32, F16 or BF16, or U32 with scales and biases of one such type.");
  }
  return take_any(name, shape, detail);
}

void Tensors::ignore(const std::string& name) {
  used_.insert(name);
  const std::string module = name + '.';
  for (auto it = all_.lower_bound(module); it != all_.end() && it->first.starts_with(module); ++it)
    used_.insert(it->first);
}

const StoredTensor* Tensors::first_unused() const {
  for (const auto& [name, tensor] : all_) {
    // Older versions of transformers saved RoPE's frequencies, which follow from the config.
    if (!used_.contains(name) && !name.ends_with("rotary_emb.inv_freq")) return &tensor;
  }
  return nullptr;
}

}  // namespace mi::weights
