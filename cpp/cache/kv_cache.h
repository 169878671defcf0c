#pragma once

#include <algorithm>

#include "ops/attention.h"

namespace mi::cache {

// The keys and values of one sequence's first `length()` tokens.
class KvCache {
 public:
  KvCache(const ops::Backend& backend, ops::KvShape shape) : store_(backend, shape) {}

  int length() const { return length_; }

  // Counts the next `count` tokens as cached, and says where a step is to write them. Changes nothing if it throws.
  ops::Segment extend(int count) {
    store_.reserve(length_ + count);
    length_ += count;
    return {&store_, length_ - count, count};
  }

  // Forgets every token past `length`, and keeps the room.
  void rewind(int length) { length_ = std::min(length_, length); }

  void clear() {
    store_.release();
    length_ = 0;
  }

 private:
  ops::KvStore store_;
  int length_ = 0;
};

}  // namespace mi::cache
