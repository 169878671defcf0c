#include "weights/expert_store.h"

#include "ops/primitive.h"

namespace mi::weights {
namespace {

// Experts being read at once. With more, a prompt's sweep of a layer would evict much that is worth keeping.
constexpr size_t kMaxReading = 16;

ops::Matrix matrix_for(const ops::Backend& backend, const StoredMatrix& stack, int experts) {
  return {backend, stack.outputs / experts, stack.inputs, stack.format};
}

}  // namespace

size_t ExpertStore::slot_bytes(const ops::Backend& backend, const Layer& layer) {
  size_t bytes = 0;
  for (const StoredMatrix& stack : layer.stacks) bytes += matrix_for(backend, stack, layer.experts).bytes();
  return bytes;
}

ExpertStore::ExpertStore(const ops::Backend& backend, std::vector<Layer> layers, size_t slots,
                         const std::vector<std::pair<int, int>>& pins, std::shared_ptr<ExpertStats> stats)
    : backend_(backend), layers_(std::move(layers)), stats_(std::move(stats)), slots_(slots) {
  for (const Layer& layer : layers_) {
    first_ids_.push_back(int(slot_of_.size()));
    slot_of_.resize(slot_of_.size() + layer.experts, -1);
    slot_bytes_ = std::max(slot_bytes_, slot_bytes(backend, layer));
  }
  policy_ = ExpertPolicy(slot_of_.size());
  pinned_.resize(slot_of_.size());
  for (const auto& [layer, expert] : pins) pinned_[id_of(layer, expert)] = true;
  if (!backend.plain) memory_ = Block(slots * slot_bytes_);
  for (int slot = int(slots) - 1; slot >= 0; --slot) {
    free_slots_.push_back(slot);
    if (backend.plain) slots_[slot].reserved = ops::allocate({int(ceil_div(slot_bytes_, 4))}, mx::uint32);
  }
}

int ExpertStore::take_slot() {
  if (free_slots_.empty()) {
    const int evicted = policy_.evict();
    if (evicted < 0) return -1;
    stats_->resident_bytes -= slot_bytes_;
    return std::exchange(slot_of_[evicted], -1);
  }
  const int slot = free_slots_.back();
  free_slots_.pop_back();
  return slot;
}

void ExpertStore::start_reading(int layer, int expert, int index) {
  Slot& slot = slots_[index] = {};
  size_t offset = index * slot_bytes_;
  for (const StoredMatrix& stack : layers_[layer].stacks) {
    ops::Matrix& matrix = slot.matrices.emplace_back(matrix_for(backend_, stack, layers_[layer].experts));
    backend_.plain ? matrix.begin_fill() : matrix.place_at(memory_.data() + offset);
    offset += matrix.bytes();
    stats_->bytes_read += stack.bytes(matrix.outputs());
  }
  readers_.start(expert, layers_[layer].stacks, slot.matrices);
}

void ExpertStore::release(int layer, std::span<const int> experts) {
  for (const int expert : experts) {
    if (!pinned_[id_of(layer, expert)]) policy_.offer(id_of(layer, expert));
  }
}

void ExpertStore::supply(int layer, std::span<const int> wanted, const ops::ExpertUse& use) {
  if (layer == 0) policy_.begin_step();
  std::vector<int> ready, missing;
  for (const int expert : wanted) {
    policy_.want(id_of(layer, expert));
    (slot_of_[id_of(layer, expert)] < 0 ? missing : ready).push_back(expert);
  }
  stats_->hits += ready.size();
  stats_->misses += missing.size();

  // From an expert to its slot.
  std::map<int, int> reading;
  try {
    for (size_t next = 0; next < missing.size() || !reading.empty() || !ready.empty();) {
      for (int slot; next < missing.size() && reading.size() < kMaxReading && (slot = take_slot()) >= 0; ++next) {
        reading[missing[next]] = slot;
        start_reading(layer, missing[next], slot);
      }
      for (const int expert : ready.empty() ? readers_.wait() : std::vector<int>()) {
        for (ops::Matrix& matrix : slots_[reading.at(expert)].matrices) matrix.end_fill();
        slot_of_[id_of(layer, expert)] = reading.extract(expert).mapped();
        stats_->resident_bytes += slot_bytes_;
        ready.push_back(expert);
      }
      std::vector<ops::HeldExpert> held;
      for (const int expert : ready) {
        const std::vector<ops::Matrix>& own = slots_[slot_of_[id_of(layer, expert)]].matrices;
        held.push_back({expert, own[0], own[1], own[2]});
      }
      use(held);
      release(layer, std::exchange(ready, {}));
    }
  } catch (...) {
    readers_.cancel();
    for (const auto& [expert, slot] : reading) free_slots_.push_back(slot);
    release(layer, ready);
    throw;
  }
}

}  // namespace mi::weights
