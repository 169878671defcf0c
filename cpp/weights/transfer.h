#pragma once

#include <vector>

#include "base/digest.h"
#include "ops/matrix.h"
#include "weights/importance.h"
#include "weights/stored_matrix.h"

namespace mi::weights {

// Moves one matrix from its file into memory, a band of rows at a time on each thread. Nothing larger than those rows
// is ever held in its stored form.
class Transfer {
 public:
  // `sources` weight the quantization, and must be complete by the first call of `advance`.
  Transfer(std::shared_ptr<ops::Matrix> matrix, StoredMatrix stored, std::vector<Energies> sources);

  ops::Matrix& matrix() const { return *matrix_; }
  // Of the matrix's rows. They are complete once the transfer is done.
  Energies energies();
  bool done() const { return next_row_ == matrix_->outputs(); }
  // How many bytes of a budget each stored byte counts for.
  size_t effort() const;

  // Spends about `budget`, and returns how many bytes it moved. They are added to `digest`.
  size_t advance(const cpu::Context& context, size_t budget, Digest& digest);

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
