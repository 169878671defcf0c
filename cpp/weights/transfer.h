#pragma once

#include <vector>

#include "base/digest.h"
#include "ops/matrix.h"
#include "weights/importance.h"
#include "weights/stored_matrix.h"

namespace mi::weights {

// Where a matrix belongs in a checkpoint that is laid out as mlx-lm's are.
struct Origin {
  std::string module;
  // The module's shape, without the last axis.
  mx::Shape rows;
  // For each row of the matrix, that of the module. Negative for padding.
  RowMap place_of = std::identity();
};

// Moves one matrix from its file into memory, a band of rows at a time on each thread. Nothing larger than those rows
// is ever held in its stored form.
class Transfer {
 public:
  // Takes a band of stored rows, from row `first` on, and the importance of their inputs or null. Threads call it at
  // once.
  using Sink = std::function<void(int first, const cpu::Rows& rows, const float* importance)>;

  // `sources` weight the quantization, and must be complete by the first call of `advance`.
  Transfer(std::shared_ptr<ops::Matrix> matrix, StoredMatrix stored, std::vector<Energies> sources, Origin where);

  ops::Matrix& matrix() const { return *matrix_; }
  const std::shared_ptr<ops::Matrix>& shared_matrix() const { return matrix_; }
  const StoredMatrix& stored() const { return stored_; }
  // Of the matrix's rows. They are complete once the transfer is done.
  Energies energies();
  bool done() const { return next_row_ == matrix_->outputs(); }
  // How many bytes of a budget each stored byte counts for.
  size_t effort() const;

  // Spends about `budget`, and returns how many bytes it moved. They are added to `digest`.
  size_t advance(const ops::Backend& backend, size_t budget, Digest& digest);

  Origin origin;
  // If it is set, the rows go there instead, and the matrix needs no memory.
  Sink sink;

 private:
  Digest move_band(const cpu::Kernels& kernels, int first) const;

  std::shared_ptr<ops::Matrix> matrix_;
  StoredMatrix stored_;
  std::vector<Energies> sources_;
  std::vector<float> importance_;
  Energies energies_;
  int next_row_ = 0;
};

}  // namespace mi::weights
