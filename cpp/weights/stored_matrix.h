#pragma once

#include <array>
#include <functional>

#include "ops/matrix.h"
#include "weights/safetensors.h"

namespace mi::weights {

// For each row of a new matrix, the row of an old one.
using RowMap = std::function<int(int)>;

// `run` rows out of every `period`, from `first` on.
inline RowMap rows_in_runs(int first, int run, int period) {
  return [=](int row) { return first + row / run * period + row % run; };
}

// A matrix that is still on disk, as a way to read its rows. Any thread may do so.
struct StoredMatrix {
  // The weights, the scales and the biases, as in cpu::Rows.
  static constexpr size_t kParts = 3;
  using Places = std::array<uint8_t*, kParts>;

  // The start of some rows of one part.
  struct Location {
    const File* file = nullptr;
    size_t offset = 0;
  };
  using Locations = std::array<Location, kParts>;

  // Each of the `parts` holds `outputs` rows, one after another.
  static StoredMatrix of(ops::Format format, int outputs, int inputs, std::vector<StoredTensor> parts);
  // One below another. They are alike in format and size, or it throws UNSUPPORTED, naming `what`.
  static StoredMatrix join(std::vector<StoredMatrix> matrices, const std::string& what);

  // Rows that are near each other in the result should be so here: all that lie between them are read too.
  StoredMatrix pick(int count, RowMap source_of) const;
  // Each block of `rows` rows, transposed, as floats. A whole block is held while it is read.
  StoredMatrix transposed(const cpu::Kernels& kernels, int rows) const;
  // Each block of `rows` rows, made a whole number of panels by repeating its last.
  StoredMatrix padded(int rows) const;
  // Of floats: with zeros for further inputs, up to that many.
  StoredMatrix widened(int width) const;

  size_t bytes(size_t rows) const { return rows * (row_bytes[0] + row_bytes[1] + row_bytes[2]); }
  // They lie in `buffer`, from its start.
  cpu::Rows rows(int first, int count, std::vector<uint8_t>& buffer) const;
  // The same, for a file that is read past the system's cache.
  cpu::Rows rows(int first, int count, Block& buffer) const;

  ops::Format format;
  int outputs, inputs;
  std::array<size_t, kParts> row_bytes;
  std::function<void(int first, int count, Places to)> read;
  // Unless the rows have to be put together.
  std::function<std::optional<Locations>(int first, int count)> locate = [](int, int) { return std::nullopt; };
};

}  // namespace mi::weights
