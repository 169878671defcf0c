#pragma once

#include "base/block.h"
#include "ops/kv_plan.h"

namespace mi::ops {

// What a sequence's recurrent layers hold after `length` tokens: the floats of each of the plan's `states`. A step
// reads one and writes another, so none changes while it is shared.
class State {
 public:
  // Its content is undefined until it is written. The caller has made room in the budget.
  explicit State(const KvPlan& plan);

  size_t bytes() const { return starts_.back() * sizeof(float); }
  void save(uint8_t* out) const;
  void load(const uint8_t* bytes);

  // For our kernels.
  const std::shared_ptr<Block>& block() const { return block_; }
  float* floats(int part) const { return block_->data<float>() + starts_[part]; }
  // For stock MLX: float32, of any shape.
  mx::array& array(int part) { return arrays_[part]; }

  int length = 0;

 private:
  std::vector<size_t> starts_;
  Budget::Charge charge_;
  std::shared_ptr<Block> block_;
  std::vector<mx::array> arrays_;
};

// A sequence's state, and the one before its last step, to which a rejected draft goes back. A copy shares them.
class States {
 public:
  // Whether `reserve` would take a new one.
  bool lacks_room() const { return spare_.use_count() != 1 && before_.use_count() != 1; }
  // Makes room for the state after the next step, which may cost the one before the last.
  void reserve(const KvPlan& plan);
  // That room now stands for `length` tokens.
  void advance(int length);

  // Either is null if it is that of no tokens.
  State* before() const { return before_.get(); }
  State* after() const { return after_.get(); }
  // The latest of at most this length, or null.
  const State* within(int length) const;

  void rewind(int length);
  // Keeps only what going on needs.
  void shed() { before_ = spare_ = nullptr; }

 private:
  std::shared_ptr<State> before_, after_, spare_;
};

}  // namespace mi::ops
