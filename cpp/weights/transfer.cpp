#include "weights/transfer.h"

#include <algorithm>

#include "cpu/pool.h"

namespace mi::weights {

Transfer::Transfer(std::shared_ptr<ops::Matrix> matrix, ops::Format stored, std::vector<StoredTensor> parts,
                   std::vector<Energies> sources)
    : matrix_(std::move(matrix)), stored_(stored), parts_(std::move(parts)), sources_(std::move(sources)) {}

Energies Transfer::energies() {
  if (!energies_) energies_ = std::make_shared<std::vector<float>>(matrix_->outputs(), 1);
  return energies_;
}

size_t Transfer::stored_bytes() const {
  size_t bytes = 0;
  for (const StoredTensor& part : parts_) bytes += part.bytes;
  return bytes;
}

Digest Transfer::move_panel(const cpu::Kernels& kernels, int panel) const {
  const int outputs = matrix_->outputs(), first = panel * cpu::kPanel, count = std::min(cpu::kPanel, outputs - first);
  thread_local Block buffer;
  uint8_t* next = buffer.reserve<uint8_t>(stored_bytes() / outputs * count);
  uint8_t* places[3] = {};
  for (size_t i = 0; i < parts_.size(); ++i) {
    const size_t row_bytes = parts_[i].bytes / outputs;
    parts_[i].file->read(parts_[i].offset + first * row_bytes, count * row_bytes, next);
    places[i] = std::exchange(next, next + count * row_bytes);
  }
  const cpu::Rows rows{count, matrix_->inputs(), stored_, places[0], places[1], places[2]};
  const float* importance = importance_.empty() ? nullptr : importance_.data();
  matrix_->fill(panel, rows, importance);
  if (energies_ && !stored_.bits) measure_rows(kernels, rows, importance, energies_->data() + first);
  return Digest().then(places[0], next - places[0]);
}

size_t Transfer::advance(const cpu::Context& context, size_t budget, Digest& digest) {
  const size_t row_bytes = stored_bytes() / matrix_->outputs();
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
