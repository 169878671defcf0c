#include "weights/formats.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <numeric>

#include "base/error.h"

namespace mi::weights {
namespace {

using ops::Coding;

// gpt-oss keeps mxfp4 in two tensors of its own naming.
constexpr const char *kBlocks = "_blocks", *kBlockScales = "_scales";

mx::Shape extended(mx::Shape rows, std::initializer_list<int> more) {
  for (const int extent : more) rows.push_back(extent);
  return rows;
}

int rows_in(const mx::Shape& rows) { return std::accumulate(rows.begin(), rows.end(), 1, std::multiplies()); }

void require_multiple(const std::string& module, int size, int step, const std::string& detail) {
  if (size % step) throw Error(Code::invalid_model, module, " has no whole groups", detail, ".", kMismatch);
}

std::optional<Coding> gguf_coding(const StoredTensor& tensor) {
  for (int index = 0; index <= int(Coding::gguf_mxfp4); ++index) {
    if (tensor.dtype_name == cpu::kBlockTypes[index].name) return Coding(index);
  }
  return std::nullopt;
}

StoredMatrix take_gguf(Tensors& tensors, const std::string& name, const mx::Shape& rows, int inputs) {
  const StoredTensor& tensor = tensors.at(name);
  const auto coding = gguf_coding(tensor);
  if (!coding) {
    std::string known;
    for (int index = 0; index <= int(Coding::gguf_mxfp4); ++index) known += join(", ", cpu::kBlockTypes[index].name);
    throw Error(Code::unsupported, "In ", tensor.file->path(), ", the tensor ", name, " has the type ",
                tensor.dtype_name, ". Use a checkpoint in one of F32, F16, BF16", known, ".");
  }
  tensors.take_any(name, extended(rows, {inputs}));
  const ops::Format format = cpu::format_of(*coding);
  if (inputs % cpu::block_type(*coding)->weights || tensor.bytes != rows_in(rows) * cpu::row_bytes(inputs, format)) {
    throw Error(Code::invalid_model, "In ", tensor.file->path(), ", the tensor ", name, " has ", tensor.bytes,
                " bytes, which are not the shape ", describe(tensor.shape), " in whole blocks of ", tensor.dtype_name,
                ". Download or convert it again.");
  }
  return StoredMatrix::of(format, rows_in(rows), inputs, {tensor});
}

StoredMatrix take_gpt_oss(Tensors& tensors, const std::string& module, const mx::Shape& rows, int inputs) {
  const std::string detail = join(" (", inputs, " inputs in mxfp4)");
  require_multiple(module, inputs, 32, detail);
  return StoredMatrix::of(cpu::format_of(Coding::mxfp4), rows_in(rows), inputs,
                          {tensors.take(module + kBlocks, extended(rows, {inputs / 32, 16}), mx::uint8, detail),
                           tensors.take(module + kBlockScales, extended(rows, {inputs / 32}), mx::uint8, detail)});
}

// Its codes are [inputs, words]; or [pairs, inputs, words of a pair], with each input's rings dealt out in pairs. A
// band takes a ring from every input, so they are read whole, and held until the last band has been taken.
class TransposedRings {
 public:
  TransposedRings(StoredTensor codes, StoredTensor scales, int bits, int outputs, int inputs, bool paired)
      : codes_(std::move(codes)),
        scales_(std::move(scales)),
        format_(cpu::format_of(Coding::transposed_trellis, bits)),
        inputs_(inputs),
        bands_(outputs / cpu::kRing),
        together_(paired ? 2 : bands_) {}

  void read(size_t band, uint8_t* rings, uint8_t* scales) {
    const std::lock_guard lock(mutex_);
    if (held_.empty()) {
      held_.resize(codes_.bytes);
      codes_.file->read(codes_.offset, codes_.bytes, held_.data());
    }
    const size_t ring = cpu::kRing / 8 * format_.bits;
    const uint8_t* first = held_.data() + (band / together_ * together_ * inputs_ + band % together_) * ring;
    for (size_t k = 0; k < inputs_; ++k) std::memcpy(rings + k * ring, first + k * together_ * ring, ring);
    std::memset(scales, 0, cpu::kRing * cpu::scale_row_bytes(int(inputs_), format_));
    scales_.file->read(scales_.offset, scales_.bytes, scales);
    if (++taken_ % bands_ == 0) held_ = std::vector<uint8_t>();
  }

 private:
  const StoredTensor codes_, scales_;
  const ops::Format format_;
  const size_t inputs_, bands_, together_;
  std::mutex mutex_;
  std::vector<uint8_t> held_;
  size_t taken_ = 0;
};

StoredMatrix take_transposed_trellis(Tensors& tensors, const std::string& module, int bits, const mx::Shape& rows,
                                     int inputs) {
  if (rows.size() > 1 || inputs % 32) {
    throw Error(Code::unsupported, module, " is a trellis on axis 0, which must be a single matrix with a multiple of ",
                "32 inputs. Convert it on axis 1.");
  }
  const int outputs = rows[0];
  const std::string detail = join(" (", outputs, " outputs in a trellis of ", bits, " bits on axis 0)");
  const bool paired = tensors.at(module + ".weight").shape.size() == 3;
  require_multiple(module, outputs, paired ? 2 * cpu::kRing : cpu::kRing, detail);
  const mx::Shape shape = paired ? mx::Shape{outputs / (2 * cpu::kRing), inputs, 2 * cpu::kRing / 32 * bits}
                                 : mx::Shape{inputs, outputs / 32 * bits};
  const StoredTensor& codes = tensors.take(module + ".weight", shape, mx::uint32, detail);
  const StoredTensor& scales = tensors.take(module + ".scales", {inputs}, mx::float16, detail);
  const auto rings = std::make_shared<TransposedRings>(codes, scales, bits, outputs, inputs, paired);
  const ops::Format format = cpu::format_of(Coding::transposed_trellis, bits);
  const size_t weight_bytes = cpu::weight_row_bytes(inputs, format), scale_bytes = cpu::scale_row_bytes(inputs, format);
  return {format, outputs, inputs, {weight_bytes, scale_bytes}, [=](int first, int count, StoredMatrix::Places to) {
            if (first % cpu::kRing || count % cpu::kRing) {
              throw Error(Code::unsupported, module,
                          " is a trellis on axis 0, whose rows cannot be taken apart as this ",
                          "model needs. Convert it on axis 1.");
            }
            for (int row = 0; row < count; row += cpu::kRing)
              rings->read((first + row) / cpu::kRing, to[0] + row * weight_bytes, to[1] + row * scale_bytes);
          }};
}

}  // namespace

bool has_gguf_blocks(const Tensors& tensors) {
  return std::ranges::any_of(tensors.all(), [](const auto& entry) { return gguf_coding(entry.second).has_value(); });
}

std::string weights_name(const Tensors& tensors, const std::string& module) {
  return tensors.has(module) ? module : module + (tensors.has(module + kBlocks) ? kBlocks : ".weight");
}

bool has_matrix(const Tensors& tensors, const std::string& module) {
  return tensors.has(weights_name(tensors, module));
}

bool has_float_matrix(const Tensors& tensors, const std::string& module) {
  if (!has_matrix(tensors, module)) return false;
  const auto dtype = tensors.at(weights_name(tensors, module)).dtype;
  return dtype && ops::real_of(*dtype);
}

StoredMatrix take_matrix(Tensors& tensors, const StoredPrecisions& precisions, const std::string& module,
                         const std::string& path, const mx::Shape& rows, int inputs) {
  const int outputs = rows_in(rows);
  const std::string name = weights_name(tensors, module);
  if (name == module + kBlocks) return take_gpt_oss(tensors, module, rows, inputs);
  if (!tensors.has(module + ".scales")) {
    if (!tensors.at(name).dtype) return take_gguf(tensors, name, rows, inputs);
    const StoredTensor& weights = tensors.take(name, extended(rows, {inputs}));
    return StoredMatrix::of({.real = *ops::real_of(*weights.dtype)}, outputs, inputs, {weights});
  }
  const auto [bits, group, mode] = precisions.of(module, path);
  if (mode == Coding::transposed_trellis) return take_transposed_trellis(tensors, module, bits, rows, inputs);
  const std::string detail = join(" (", inputs, " inputs at ", bits, " bits in groups of ", group, ")");
  require_multiple(module, inputs, std::max(group, 32), detail);
  const auto take = [&](const char* part, int columns, std::optional<mx::Dtype> dtype) {
    return tensors.take(module + part, extended(rows, {columns}), dtype, detail);
  };
  const StoredTensor codes = take(".weight", inputs / 32 * bits, mx::uint32);
  if (mode != Coding::affine) {
    const auto scales =
        mode == Coding::trellis ? take(".scales", 1, mx::float16) : take(".scales", inputs / group, mx::uint8);
    return StoredMatrix::of(cpu::format_of(mode, bits), outputs, inputs, {codes, scales});
  }
  const StoredTensor scales = take(".scales", inputs / group, {}),
                     biases = take(".biases", inputs / group, scales.dtype);
  return StoredMatrix::of({bits, group, *ops::real_of(*scales.dtype)}, outputs, inputs, {codes, scales, biases});
}

}  // namespace mi::weights
