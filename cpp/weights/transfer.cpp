#include "weights/transfer.h"

#include <algorithm>

#include "cpu/pool.h"

namespace mi::weights {

Transfer::Transfer(std::shared_ptr<ops::Matrix> matrix, StoredMatrix stored, std::vector<Energies> sources,
                   Origin where)
    : origin(std::move(where)), matrix_(std::move(matrix)), stored_(std::move(stored)), sources_(std::move(sources)) {}

Energies Transfer::energies() {
  if (!energies_) energies_ = std::make_shared<std::vector<float>>(matrix_->outputs(), 1);
  return energies_;
}

Digest Transfer::move_band(const cpu::Kernels& kernels, int first) const {
  const int count = std::min(cpu::band_of(matrix_->format()), matrix_->outputs() - first);
  thread_local std::vector<uint8_t> buffer;
  const cpu::Rows rows = stored_.rows(first, count, buffer);
  const float* importance = importance_.empty() ? nullptr : importance_.data();
  sink ? sink(first, rows, importance) : matrix_->fill(first / cpu::kPanel, rows, importance);
  if (energies_ && !stored_.format.bits) measure_rows(kernels, rows, importance, energies_->data() + first);
  return Digest().then(buffer.data(), stored_.bytes(count));
}

size_t Transfer::effort() const {
  // The search takes about so much longer than any other way to quantize.
  return !stored_.format.bits && cpu::is_trellis(matrix_->format().coding) ? 128 : 1;
}

size_t Transfer::advance(const ops::Backend& backend, size_t budget, Digest& digest) {
  const cpu::Context& context = backend.host;
  const int first = next_row_, band = cpu::band_of(matrix_->format());
  const size_t affordable = round_up(ceil_div(budget, effort() * stored_.bytes(band)), context.threads);
  const int count = int(std::min<size_t>(ceil_div(matrix_->outputs() - first, band), affordable));
  if (first == 0) importance_ = importance_of(sources_);
  if (first == 0 && !sink && backend.plain) {
    backend.require_memory(2 * matrix_->bytes(), "Loading a weight", "Dispose of other models, or use a smaller one.");
    matrix_->begin_fill();
  }
  std::vector<Digest> digests(count);
  cpu::parallel_for(context.threads, count,
                    [&](int job) { digests[job] = move_band(*context.kernels, first + job * band); });
  for (const Digest& own : digests) digest = digest.then(own);
  next_row_ = std::min(first + count * band, matrix_->outputs());
  if (done()) matrix_->end_fill();
  return stored_.bytes(next_row_ - first);
}

}  // namespace mi::weights
