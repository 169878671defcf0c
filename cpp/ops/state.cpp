#include "ops/state.h"

#include <cstring>

#include "ops/primitive.h"

namespace mi::ops {

State::State(const KvPlan& plan) : starts_{0}, charge_(plan.budget->charge(plan.state_bytes())) {
  for (const size_t floats : plan.states) starts_.push_back(starts_.back() + floats);
  if (plan.backend.plain) {
    arrays_.resize(plan.states.size(), mx::array(0.0f));
  } else {
    block_ = std::make_shared<Block>(bytes());
  }
}

void State::save(uint8_t* out) const {
  if (block_) return void(std::memcpy(out, block_->data(), bytes()));
  for (size_t i = 0; i < arrays_.size(); ++i) {
    // Our kernels' rows are padded, so the array may be smaller than its room.
    mx::array values = mx::contiguous(arrays_[i]);
    values.eval();
    std::memcpy(out + starts_[i] * sizeof(float), values.data<void>(), values.nbytes());
  }
}

void State::load(const uint8_t* from) {
  if (block_) return void(std::memcpy(block_->data(), from, bytes()));
  for (size_t i = 0; i < arrays_.size(); ++i) {
    arrays_[i] = allocate({int(starts_[i + 1] - starts_[i])}, mx::float32);
    std::memcpy(arrays_[i].data<void>(), from + starts_[i] * sizeof(float), arrays_[i].nbytes());
  }
}

void States::reserve(const KvPlan& plan) {
  if (spare_.use_count() == 1) return;
  spare_ = before_.use_count() == 1 ? std::move(before_) : std::make_shared<State>(plan);
}

void States::advance(int length) {
  before_ = std::exchange(after_, std::move(spare_));
  after_->length = length;
}

const State* States::within(int length) const {
  for (const State* state : {after(), before()}) {
    if (state && state->length <= length) return state;
  }
  return nullptr;
}

void States::rewind(int length) {
  if (!within(length)) {
    *this = {};
  } else if (within(length) == before()) {
    spare_ = std::exchange(after_, std::move(before_));
  }
}

}  // namespace mi::ops
