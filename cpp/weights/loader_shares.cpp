// What a loader does for one rank of a cluster.

#include "weights/loader.h"

namespace mi::weights {

StoredMatrix Loader::part_of(const std::string& path, const StoredMatrix& stored, const Cut& outputs, const Cut& inputs,
                             const Usage& usage) const {
  if (outputs.is_whole() && inputs.is_whole()) return stored;
  const ops::Format format = stored.format;
  if (format.coding == ops::Coding::transposed_trellis || quantize_.mode == ops::Coding::trellis) {
    throw Error(Code::unsupported, "A tensor split cannot cut ", path,
                ", which is a trellis on axis 0 or is to become a trellis. Pass split: \"pipeline\".");
  }
  const cpu::BlockType* block = cpu::block_type(format.coding);
  const int group = block         ? block->weights
                    : format.bits ? format.group
                    : usage.exact ? 0
                                  : precision_for(quantize_, 1, stored.inputs, usage.sensitive).group;
  for (const auto [first, count] : inputs.runs) {
    if (group && (first % group || count % group)) {
      throw Indivisible(path, " is quantized in groups of ", group, " inputs, and each machine would get ", count,
                        " of its ", inputs.whole);
    }
  }
  return inputs.columns_of(outputs.rows_of(stored));
}

mx::array Loader::once(const mx::array& bias) const { return keep(shard_.rank ? mx::zeros_like(bias) : bias); }

ops::Linear Loader::linear_part(const std::string& path, const Cut& outputs, const Cut& inputs, bool bias,
                                const Usage& usage) {
  if (shard_.size == 1) return linear(path, outputs.whole, inputs.whole, bias, usage);
  const StoredMatrix whole = stored(path, {outputs.whole}, inputs.whole);
  ops::Linear layer{place(path, part_of(path, whole, outputs, inputs, usage), usage)};
  if (!bias) return layer;
  const mx::array all = floats(path + ".bias", {outputs.whole});
  layer.bias = inputs.is_whole() ? keep(outputs.of(all)) : once(all);
  return layer;
}

void Loader::leave_out(const std::vector<bool>& unwanted, size_t bytes) {
  transfer_of_.clear();
  bytes_to_read_ = 0;
  weight_bytes_ -= bytes;
  for (size_t i = 0; Transfer& transfer : std::exchange(transfers_, {})) {
    if (!unwanted[i++]) add(std::move(transfer));
  }
}

}  // namespace mi::weights
