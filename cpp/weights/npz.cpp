#include "weights/npz.h"

#include <charconv>
#include <climits>

#include "base/error.h"

namespace mi::weights {
namespace {

constexpr uint32_t kEntryMark = 0x04034b50, kDirectoryMark = 0x02014b50;
constexpr size_t kEntryBytes = 30, kMaxEntries = 100'000;

// MLX writes bfloat16 as two raw bytes.
constexpr std::pair<std::string_view, mx::Dtype> kNumpyTypes[] = {
    {"<f4", mx::float32}, {"<f2", mx::float16}, {"<V2", mx::bfloat16}, {"|V2", mx::bfloat16},
    {"<u4", mx::uint32},  {"<i4", mx::int32},   {"<i8", mx::int64}};

// A ZIP file is walked by the headers before its entries. The size of each follows from its array's own header, so the
// three ways in which ZIP may state a size need no reading.
class Archive {
 public:
  explicit Archive(const std::string& path) : file_(std::make_shared<const File>(path)) {}

  StoredTensors read() {
    StoredTensors tensors;
    for (size_t count = 0; number<uint32_t>(at_) != kDirectoryMark; ++count) {
      if (number<uint32_t>(at_) != kEntryMark || count == kMaxEntries) refuse("is not a NumPy archive, or is damaged");
      if (number<uint16_t>(at_ + 8) != 0) refuse("is compressed. Save it with mx.savez, or as safetensors");
      const bool has_trailer = number<uint16_t>(at_ + 6) & 8;
      const size_t name_bytes = number<uint16_t>(at_ + 26), extra_bytes = number<uint16_t>(at_ + 28);
      std::string name = text(at_ + kEntryBytes, name_bytes);
      if (name.ends_with(".npy")) name.resize(name.size() - 4);
      const StoredTensor tensor = array(name, at_ + kEntryBytes + name_bytes + extra_bytes);
      tensors.emplace(name, tensor);
      at_ = tensor.offset + tensor.bytes;
      // A mark, a checksum and two sizes, which are wide if the entry has an extra field.
      if (has_trailer) at_ += extra_bytes ? 24 : 16;
    }
    return tensors;
  }

 private:
  [[noreturn]] void refuse(const std::string& fault) const {
    throw Error(Code::invalid_model, file_->path(), ' ', fault, ". Download or save it again.");
  }

  std::string text(size_t offset, size_t bytes) const {
    if (offset + bytes > file_->size()) refuse("is truncated");
    return file_->read_text(offset, bytes);
  }

  template <class T>
  T number(size_t offset) const {
    T value;
    text(offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

  // What stands between `open` and `close` after the key, in a Python dictionary.
  std::string_view field(std::string_view header, std::string_view key, char open, char close) const {
    const size_t found = header.find(key);
    const size_t start = found == header.npos ? found : header.find(open, found + key.size());
    const size_t end = start == header.npos ? start : header.find(close, start + 1);
    if (end == header.npos) refuse(join("has an array without ", key));
    return header.substr(start + 1, end - start - 1);
  }

  StoredTensor array(const std::string& name, size_t offset) const {
    if (text(offset, 7) != "\x93NUMPY\x01") refuse(join("has an entry, ", name, ", that is not an array"));
    const std::string header = text(offset + 10, number<uint16_t>(offset + 8));
    StoredTensor tensor{
        file_, name, std::string(field(header, "'descr'", '\'', '\'')), {}, {}, offset + 10 + header.size(), 0};
    for (const auto& [spelling, dtype] : kNumpyTypes) {
      if (tensor.dtype_name == spelling) tensor.dtype = dtype;
    }
    if (!tensor.dtype) refuse(join("has ", name, " in the type ", tensor.dtype_name, ", which is not supported"));
    tensor.column_major = header.find("True") != header.npos;

    const std::string_view extents = field(header, "'shape'", '(', ')');
    double bytes = mx::size_of(*tensor.dtype);
    for (size_t at = 0; (at = extents.find_first_not_of(", ", at)) != extents.npos;) {
      int extent = -1;
      at = std::from_chars(extents.data() + at, extents.data() + extents.size(), extent).ptr - extents.data();
      if (extent < 0) refuse(join("has a damaged shape for ", name));
      tensor.shape.push_back(extent);
      bytes *= extent;
    }
    if (!(double(tensor.offset) + bytes <= double(file_->size()))) refuse("is truncated");
    tensor.bytes = size_t(bytes);
    return tensor;
  }

  std::shared_ptr<const File> file_;
  size_t at_ = 0;
};

}  // namespace

StoredTensors open_npz(const std::string& path) { return Archive(path).read(); }

}  // namespace mi::weights
