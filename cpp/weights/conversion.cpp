#include "weights/conversion.h"

#include "base/error.h"
#include "weights/matrix_writer.h"

namespace mi::weights {
namespace {

using ops::Coding;

constexpr size_t kCopyBytes = 16 << 20;

// The members of its entry in a config.
std::string members_of(int bits, int group, Coding mode) {
  const std::string common = join(R"("group_size":)", group, R"(,"bits":)", bits, R"(,"mode":")", name_of(mode), '"');
  if (!cpu::is_trellis(mode)) return common;
  return join(common, R"(,"trellis":{"L":)", cpu::kStateBits, R"(,"code":"1mad","axis":)", mode == Coding::trellis,
              '}');
}

}  // namespace

Conversion::Conversion(Loader& loader, Precision wanted, const std::string& path) : loader_(loader), wanted_(wanted) {
  std::vector<Transfer> added;
  for (Transfer& transfer : loader.transfers()) divert(transfer, added);
  for (Transfer& transfer : added) loader.add(std::move(transfer));
  for (const auto& [name, array] : loader.vectors()) writer_->declare(name, array.dtype(), array.shape());
  for (const auto& [name, tensor] : loader.tensors()) {
    if (!is_in_tower(name)) continue;
    writer_->declare(name, tensor.dtype_name, tensor.shape, tensor.bytes);
    copies_.push_back(tensor);
    bytes_to_copy_ += tensor.bytes;
  }
  writer_->open(path);
  for (const auto& [name, array] : loader.vectors()) writer_->write(name, 0, array.data<void>(), array.nbytes());
}

ops::Format Conversion::format_for(const Transfer& transfer) const {
  const StoredMatrix& stored = transfer.stored();
  ops::Format format = transfer.matrix().format();
  // Rings along the outputs cannot be cut into the parts of a fused module.
  if (format.coding == Coding::transposed_trellis && transfer.origin.rows[0] != stored.outputs) {
    const Precision other = precision_for(wanted_, 1, stored.inputs, false);
    format = {other.bits, other.group};
  }
  // mlx-lm computes in the type of the scales.
  if (format.coding == Coding::affine) format.real = stored.format.real;
  return format;
}

void Conversion::divert(Transfer& transfer, std::vector<Transfer>& added) {
  const cpu::Kernels& kernels = *loader_.backend().host.kernels;
  const StoredMatrix& stored = transfer.stored();
  const std::string& module = transfer.origin.module;
  // A module has one format, so the parts of a fused one follow the first.
  const ops::Format format = formats_.emplace(module, format_for(transfer)).first->second;
  if (format.coding != Coding::transposed_trellis) {
    transfer.sink = write_module(writer_, kernels, transfer.origin, stored.inputs, format);
    return;
  }
  // A file has one scale for each input, which makes this the other trellis, of the transpose. The rows are still read,
  // for the energies by which later matrices are quantized.
  const auto columns = std::make_shared<ops::Matrix>(loader_.backend(), stored.inputs, stored.outputs, stored.format,
                                                     format.bits, format.group, Coding::trellis);
  added.push_back({columns, stored.transposed(kernels, stored.outputs), {}, {module, {stored.inputs}}});
  added.back().sink = write_module(writer_, kernels, added.back().origin, stored.outputs, columns->format());
  transfer.sink = [](int, const cpu::Rows&, const float*) {};
}

bool Conversion::write_slice() {
  if (copies_.empty()) return loader_.read_slice();
  const StoredTensor& tensor = copies_.back();
  const size_t bytes = std::min(kCopyBytes, tensor.bytes - copied_of_last_);
  writer_->write(tensor.name, copied_of_last_, tensor.file->read_text(tensor.offset + copied_of_last_, bytes).data(),
                 bytes);
  bytes_copied_ += bytes;
  if ((copied_of_last_ += bytes) == tensor.bytes) {
    copies_.pop_back();
    copied_of_last_ = 0;
  }
  return true;
}

std::string Conversion::finish() {
  writer_->commit();
  // As in mlx-bun's checkpoints, a trellis is never the default.
  const Precision usual = precision_for(wanted_, 1, cpu::is_trellis(wanted_.mode) ? 128 : cpu::kRing, false);
  const std::string standard = members_of(usual.bits, usual.group, usual.mode);
  std::string json = '{' + standard;
  for (const auto& [module, format] : formats_) {
    const std::string own = format.bits ? members_of(format.bits, format.group, format.coding) : standard;
    if (own != standard) json += join(',', json_quote(module), ":{", own, '}');
  }
  return json + '}';
}

}  // namespace mi::weights
