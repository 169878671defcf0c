#pragma once

#include <atomic>

#include "ops/mixture.h"
#include "weights/expert_policy.h"
#include "weights/expert_readers.h"

namespace mi::weights {

// Any thread may read these.
struct ExpertStats {
  std::atomic<size_t> hits = 0, misses = 0, resident_bytes = 0, bytes_read = 0;
};

// A model's routed experts, of which some are in memory, each in a slot of one size. One thread uses it at a time.
class ExpertStore {
 public:
  struct Layer {
    int experts;
    // Gate, up and down: each a stack of whole panels for each expert.
    std::vector<StoredMatrix> stacks;
  };

  // The size of a slot that holds any expert of this layer.
  static size_t slot_bytes(const ops::Backend& backend, const Layer& layer);

  // `pins` are pairs of an index in `layers` and an expert. There are more slots than pins.
  ExpertStore(const ops::Backend& backend, std::vector<Layer> layers, size_t slots,
              const std::vector<std::pair<int, int>>& pins, std::shared_ptr<ExpertStats> stats);

  // Passes each wanted expert to `use` once: those in memory at once, and the others as they arrive. After a failure,
  // the store is as usable as before.
  void supply(int layer, std::span<const int> wanted, const ops::ExpertUse& use);

 private:
  struct Slot {
    std::vector<ops::Matrix> matrices;
    // On a GPU, it holds the memory until the slot is first used.
    std::optional<mx::array> reserved;
  };

  int take_slot();
  void start_reading(int layer, int expert, int slot);
  void release(int layer, std::span<const int> experts);
  int id_of(int layer, int expert) const { return first_ids_[layer] + expert; }

  const ops::Backend backend_;
  const std::vector<Layer> layers_;
  const std::shared_ptr<ExpertStats> stats_;
  size_t slot_bytes_ = 0;
  std::vector<int> first_ids_;
  Block memory_;
  std::vector<Slot> slots_;
  std::vector<int> free_slots_;
  // By id. A slot is negative unless the expert is wholly in memory.
  std::vector<int> slot_of_;
  std::vector<bool> pinned_;
  ExpertPolicy policy_;
  ExpertReaders readers_;
};

}  // namespace mi::weights
