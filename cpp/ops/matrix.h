#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "base/block.h"
#include "cpu/matrix.h"
#include "ops/backend.h"

namespace mi::ops {

using cpu::Format;
using cpu::Real;

mx::Dtype dtype_of(Real real);
std::optional<Real> real_of(mx::Dtype dtype);

// The weights of a linear layer or an embedding, [outputs, inputs], in the one form that their backend reads.
// They are described first, so that a model knows its size before it takes any memory, and filled afterwards.
class Matrix {
 public:
  // `stored` is the checkpoint's format. With `bits`, its floats are quantized in groups of `group`.
  Matrix(const Backend& backend, int outputs, int inputs, Format stored, int bits = 0, int group = 0);

  // Gives all of a model's matrices their memory. On a CPU it is one block, which huge pages can cover.
  static void place(const std::vector<Matrix*>& matrices);

  // Before the first call to `fill`, and after the last.
  void begin_fill();
  void end_fill();
  // Stores the rows from 32 * `panel` on. Threads may fill different panels at once.
  void fill(int panel, const cpu::Rows& rows, const float* importance);

  int outputs() const { return packed_.outputs; }
  int inputs() const { return packed_.inputs; }
  Format format() const { return packed_.format; }
  size_t bytes() const;

  const cpu::PackedMatrix& packed() const { return packed_; }
  // For the plain twins: the weights, then the scales and biases if it is quantized.
  const std::vector<mx::array>& arrays() const { return arrays_; }

 private:
  Backend backend_;
  cpu::PackedMatrix packed_;
  std::shared_ptr<Block> memory_;
  std::vector<mx::array> arrays_;
  std::vector<uint8_t*> array_data_;
};

// Floats read by the host, in the backend's type and its memory.
mx::array to_device(const Backend& backend, const mx::array& host);

}  // namespace mi::ops
