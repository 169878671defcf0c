#include "ops/journal.h"

namespace mi::ops {

std::vector<uint32_t> Journal::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(words_, {});
}

uint32_t Journal::add(Op op, uint32_t argument) {
  const std::lock_guard lock(mutex_);
  words_.insert(words_.end(), {uint32_t(op), ++last_id_, argument, 0});
  return last_id_;
}

void Journal::note(Op op, uint32_t id, uint32_t first, uint32_t second) {
  const std::lock_guard lock(mutex_);
  words_.insert(words_.end(), {uint32_t(op), id, first, second});
}

}  // namespace mi::ops
