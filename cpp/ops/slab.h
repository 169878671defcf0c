#pragma once

#include "base/block.h"
#include "ops/kv_plan.h"

namespace mi::ops {

// Room for whole pages of one group of layers, in the form that the backend's attention reads: one block for our
// CPU kernels, and otherwise part of an arena. Both are written in place. Positions count from the slab's own
// start.
class Slab {
 public:
  // Some whole pages of another slab of the group.
  struct Piece {
    const Slab* slab = nullptr;
    int at = 0, count = 0;
  };

  // It starts with a copy of `start`. The caller has made room in the budget.
  Slab(const KvPlan& plan, int group, int capacity, Piece start, Block::Use use = Block::Use::whole);
  ~Slab();
  Slab(const Slab&) = delete;

  int capacity() const { return capacity_; }
  // A contiguous slab is always longer.
  bool is_page() const { return capacity_ == cpu::kPage; }
  size_t bytes() const { return page_bytes_ * (capacity_ / cpu::kPage); }

  // A page as bytes, which mean something only under the same plan. Positions from `valid` on are left out as zeros.
  void save_page(int at, int valid, uint8_t* out) const;
  void load_page(int at, const uint8_t* bytes);

  // For our CPU kernels.
  const std::shared_ptr<Block>& block() const { return block_; }
  uint8_t* page(int at) const { return block_->data() + page_bytes_ * (at / cpu::kPage); }

  // For a plain backend. Its start may change between steps.
  Arena* arena() const { return arena_.get(); }
  int start() const { return start_; }

 private:
  KvShape shape_;
  const cpu::Kernels& kernels_;
  int capacity_;
  size_t page_bytes_;
  Budget::Charge charge_;
  std::shared_ptr<Block> block_;
  std::shared_ptr<Arena> arena_;
  int start_ = 0;
};

}  // namespace mi::ops
