#include "weights/safetensors.h"

#include <algorithm>
#include <climits>

#include "base/error.h"
#include "ops/primitive.h"

namespace mi::weights {
namespace {

// The format's own limit.
constexpr uint64_t kMaxHeaderBytes = 100'000'000;
constexpr long long kMaxOffset = 1LL << 52;
constexpr const char* kRemedy = " Download or save it again.";

constexpr std::pair<const char*, mx::Dtype> kDtypes[] = {
    {"F32", mx::float32}, {"F16", mx::float16}, {"BF16", mx::bfloat16}, {"I32", mx::int32},
    {"U32", mx::uint32},  {"U8", mx::uint8},    {"BOOL", mx::bool_}};

std::string read_header(const File& file) {
  uint64_t length = 0;
  if (file.size() >= sizeof length) file.read(0, sizeof length, &length);
  if (length > 0 && length <= kMaxHeaderBytes && sizeof length + length <= file.size()) {
    return file.read_text(sizeof length, length);
  }
  if (file.read_text(0, std::min<size_t>(file.size(), 64)).find("git-lfs") != std::string::npos) {
    throw Error(Code::invalid_model, file.path(), " is a Git LFS pointer, not the weights. Run \"git lfs pull\".");
  }
  throw Error(Code::invalid_model, file.path(), " is not a safetensors file, or its header is cut short.", kRemedy);
}

StoredTensor describe_entry(const std::shared_ptr<const File>& file, size_t data_start, const std::string& name,
                            const Json& entry) {
  StoredTensor tensor{file, name, entry["dtype"].string(), std::nullopt, {}, 0, 0};
  for (const auto& [spelling, dtype] : kDtypes) {
    if (tensor.dtype_name == spelling) tensor.dtype = dtype;
  }
  const Json shape = entry["shape"], offsets = entry["data_offsets"];
  double count = 1;
  for (const Json& extent : shape.list()) {
    tensor.shape.push_back(int(extent.integer(0, INT_MAX)));
    count *= tensor.shape.back();
  }
  const auto refuse = [&](const char* fault) {
    throw Error(Code::invalid_model, "In ", file->path(), ", the tensor ", name, fault, kRemedy);
  };
  if (offsets.list().size() != 2) refuse(" does not have two offsets.");
  const long long begin = offsets.list()[0].integer(0, kMaxOffset);
  tensor.offset = data_start + begin;
  tensor.bytes = offsets.list()[1].integer(begin, kMaxOffset) - begin;
  if (tensor.dtype && count * mx::size_of(*tensor.dtype) != double(tensor.bytes)) {
    refuse(" has a shape that does not match its size in bytes.");
  }
  if (tensor.offset + tensor.bytes > file->size()) refuse(" runs past the end: the file is truncated.");
  return tensor;
}

}  // namespace

std::string describe(const mx::Shape& shape) {
  std::string text;
  for (const int extent : shape) text += join(text.empty() ? "" : ", ", extent);
  return '[' + text + ']';
}

const char* spelling_of(mx::Dtype dtype) {
  return std::ranges::find_if(kDtypes, [&](const auto& known) { return known.second == dtype; })->first;
}

mx::array StoredTensor::read() const {
  mx::array array = ops::allocate(shape, *dtype);
  if (bytes) file->read(offset, bytes, array.data<void>());
  return array;
}

Digest StoredTensor::sampled(Digest digest, size_t most) const {
  const size_t each = std::min(most, bytes), last = bytes - each;
  for (const size_t at : {size_t(0), last / 2, last}) digest = digest.then(file->read_text(offset + at, each));
  return digest;
}

StoredTensors open_safetensors(const std::shared_ptr<const File>& file) {
  const std::string text = read_header(*file);
  const Json header = Json::parse(text, "the header of " + file->path());
  StoredTensors tensors;
  for (const auto& [name, entry] : header.object()) {
    if (name != "__metadata__")
      tensors.emplace(name, describe_entry(file, sizeof(uint64_t) + text.size(), name, entry));
  }
  return tensors;
}

StoredTensors open_listed(const Folder& folder, const Json& table) {
  Folder::Files files;
  StoredTensors tensors;
  for (const auto& [name, entry] : table.object()) {
    auto& file = files[entry["file"].string()];
    if (!file) file = folder.open(entry["file"].string());
    StoredTensor& tensor = tensors.emplace(name, describe_entry(file, 0, name, entry)).first->second;
    const int head = tensor.interleaved = entry["interleaved"].size_or(0, INT_MAX);
    if (head && (head % 2 || tensor.shape.empty() || tensor.shape[0] % head))
      throw Error(Code::invalid_model, "In ", file->path(), ", the tensor ", name, " has no whole heads.", kRemedy);
  }
  return tensors;
}

}  // namespace mi::weights
