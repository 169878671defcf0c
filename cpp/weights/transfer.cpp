#include "weights/transfer.h"

#include <algorithm>

#include "cpu/pool.h"

namespace mi::weights {

Transfer::Transfer(std::shared_ptr<ops::Matrix> matrix, StoredMatrix stored, std::vector<Energies> sources)
    : matrix_(std::move(matrix)), stored_(std::move(stored)), sources_(std::move(sources)) {}

Energies Transfer::energies() {
  if (!energies_) energies_ = std::make_shared<std::vector<float>>(matrix_->outputs(), 1);
  return energies_;
}

Digest Transfer::move_panel(const cpu::Kernels& kernels, int panel) const {
  const int outputs = matrix_->outputs(), first = panel * cpu::kPanel, count = std::min(cpu::kPanel, outputs - first);
  thread_local std::vector<uint8_t> buffer;
  const cpu::Rows rows = stored_.rows(first, count, buffer);
  const float* importance = importance_.empty() ? nullptr : importance_.data();
  matrix_->fill(panel, rows, importance);
  if (energies_ && !stored_.format.bits) measure_rows(kernels, rows, importance, energies_->data() + first);
  return Digest().then(buffer.data(), stored_.bytes(count));
}

size_t Transfer::advance(const cpu::Context& context, size_t budget, Digest& digest) {
  const size_t row_bytes = stored_.bytes(1);
  const int first = next_panel_;
  const int count =
      int(std::min<size_t>(matrix_->packed().panels() - first, ceil_div(budget, row_bytes * cpu::kPanel)));
  if (first == 0) {
    importance_ = importance_of(sources_);
    matrix_->begin_fill();
  }
  std::vector<Digest> digests(count);
  cpu::parallel_for(context.threads, count, [&](int job) { digests[job] = move_panel(*context.kernels, first + job); });
  for (const Digest& panel : digests) digest = digest.then(panel);
  next_panel_ += count;
  if (done()) matrix_->end_fill();
  return row_bytes * (std::min(next_panel_ * cpu::kPanel, matrix_->outputs()) - first * cpu::kPanel);
}

}  // namespace mi::weights
