#include "weights/formats.h"

#include <numeric>

#include "base/error.h"

namespace mi::weights {

std::string weights_name(const Tensors& tensors, const std::string& module) {
  return tensors.has(module) ? module : module + ".weight";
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
  const int outputs = std::accumulate(rows.begin(), rows.end(), 1, std::multiplies());
  const auto shape = [&](int columns) {
    mx::Shape whole = rows;
    whole.push_back(columns);
    return whole;
  };
  if (!tensors.has(module + ".scales")) {
    const StoredTensor& weights = tensors.take(weights_name(tensors, module), shape(inputs));
    return StoredMatrix::of({.real = *ops::real_of(*weights.dtype)}, outputs, inputs, {weights});
  }
  const auto [bits, group] = precisions.of(module, path);
  const std::string detail = join(" (", inputs, " inputs at ", bits, " bits in groups of ", group, ")");
  if (inputs % group) throw Error(Code::invalid_model, module, " has no whole groups", detail, ".", kMismatch);
  const StoredTensor& codes = tensors.take(module + ".weight", shape(inputs / 32 * bits), mx::uint32, detail);
  const StoredTensor& scales = tensors.take(module + ".scales", shape(inputs / group), {}, detail);
  const StoredTensor& biases = tensors.take(module + ".biases", shape(inputs / group), scales.dtype, detail);
  return StoredMatrix::of({bits, group, *ops::real_of(*scales.dtype)}, outputs, inputs, {codes, scales, biases});
}

}  // namespace mi::weights
