#pragma once

#include "check.h"
#include "ops/linear.h"

namespace mi::test {

// A matrix as a checkpoint would hold it: floats, or what MLX's own quantizer makes of them.
struct StoredMatrix {
  int outputs, inputs;
  ops::Format format;
  std::vector<mx::array> parts;

  StoredMatrix(const mx::array& weights, ops::Format stored)
      : outputs(weights.shape(0)), inputs(weights.shape(1)), format(stored) {
    twin().activate();
    const mx::array typed = mx::astype(weights, ops::dtype_of(format.real));
    parts = format.bits ? mx::quantize(typed, format.group, format.bits) : std::vector{typed};
    mx::eval(parts);
  }

  // With `bits`, it is quantized on the way in.
  std::shared_ptr<ops::Matrix> load(const ops::Backend& backend, int bits = 0, int group = 0,
                                    const float* importance = nullptr) {
    backend.activate();
    const auto matrix = std::make_shared<ops::Matrix>(backend, outputs, inputs, format, bits, group);
    ops::Matrix::place({matrix.get()});
    matrix->begin_fill();
    for (int first = 0; first < outputs; first += cpu::kPanel) {
      const auto at = [&](size_t part) {
        return part < parts.size() ? parts[part].data<uint8_t>() + parts[part].nbytes() / outputs * first : nullptr;
      };
      matrix->fill(first / cpu::kPanel, {std::min(cpu::kPanel, outputs - first), inputs, format, at(0), at(1), at(2)},
                   importance);
    }
    matrix->end_fill();
    return matrix;
  }
};

// Every weight, by the op that looks up embeddings.
inline std::vector<float> weights_of(const ops::Backend& backend, const std::shared_ptr<const ops::Matrix>& matrix) {
  backend.activate();
  return floats_of(ops::embed(backend, matrix, mx::arange(double(matrix->outputs()), mx::uint32)));
}

// Multiples of 1/128 that reach 127/128 in every 16, so that rounding them to int8 loses nothing. Neighbours differ in
// sign, or AVX2 would make room for their sum.
inline mx::array whole_values(std::mt19937& random, int rows, int depth) {
  std::vector<float> values(size_t(rows) * depth);
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = float(i % depth % 16 == 5 ? 127 : random() % 128) / ((i % depth + i % depth / 6) % 2 ? 128 : -128);
  return mx::array(values.begin(), {rows, depth}, mx::float32);
}

inline std::vector<float> project(const ops::Backend& backend, const std::shared_ptr<ops::Matrix>& matrix,
                                  const mx::array& x) {
  backend.activate();
  const mx::array zeros = mx::zeros({x.shape(0), matrix->outputs()}, backend.dtype);
  return floats_of(ops::project_add(backend, mx::astype(x, backend.dtype), {matrix}, zeros));
}

inline std::string describe(ops::Format format) {
  return join(format.bits, " bits/", format.group, '/', ops::dtype_of(format.real));
}

}  // namespace mi::test
