#pragma once

#include <algorithm>

#include "base/digest.h"
#include "ops/attention.h"

namespace mi::cache {

// A page of a cache as bytes, which any thread may hold.
struct SavedPage {
  Block block;
  size_t size = 0;

  std::span<const uint8_t> bytes() const { return {block.data(), size}; }
};

// The keys and values of one sequence's first `length()` tokens. A copy is a fork: it shares the memory until either is
// written.
class KvCache {
 public:
  explicit KvCache(std::shared_ptr<const ops::KvPlan> plan)
      : name_(plan->journal, plan->wide), store_(std::move(plan)) {}

  int length() const { return length_; }
  // Below this length, a window or a recurrent state has moved on.
  int floor() const { return store_.floor(); }
  // What `rewind` would leave.
  int reach(int length) const { return store_.reach(std::min(length_, length)); }
  const ops::KvStore& store() const { return store_; }
  ops::KvStore& store() { return store_; }
  const std::shared_ptr<const ops::KvPlan>& plan() const { return store_.plan(); }

  // The bytes that room for `count` more tokens takes, and the taking of them. A ring takes only what a step needs:
  // one of the usual size at most, unless `step` is longer.
  size_t needs(int count, int step = 0) const { return store_.needs(write_of(count, step)); }
  void reserve(int count, int step = 0) {
    store_.reserve(write_of(count, step));
    name_.note(Op::reserve, count, step);
  }

  // Counts the next `count` tokens as cached, and says where a step is to write them. Changes nothing if it throws.
  ops::Segment extend(int count) {
    store_.reserve({length_, length_ + count, 0});
    name_.note(Op::extend, count);
    store_.advance(length_ += count);
    return {&store_, length_ - count, count};
  }

  // The same within what `reserve` took. A ring then keeps all that it had.
  ops::Segment extend_reserved(int count) {
    if (plan()->is_recurrent()) store_.states().reserve(*plan());
    store_.advance(length_ += count);
    return {&store_, length_ - count, count};
  }

  // Forgets every token past `length`, and as many more as it must.
  void rewind(int length) {
    name_.note(Op::rewind, length);
    go_back(length);
    store_.truncate(length_);
  }
  // The same, but the keys and values of tokens that have to run again stay where a drafter can read them.
  void take_back(int length) {
    name_.note(Op::take_back, length);
    go_back(length);
  }
  void clear() { rewind(0); }
  // Keeps only the recurrent state that going on needs.
  void shed() {
    name_.note(Op::shed);
    store_.states().shed();
  }

  KvCache fork(int length) const {
    KvCache copy = *this;
    copy.rewind(length);
    copy.shed();
    return copy;
  }

  SavedPage save_page(int index, bool with_state = true) const {
    SavedPage page;
    page.block =
        store_.save_page(index * cpu::kPage, std::min(cpu::kPage, length_ - index * cpu::kPage), with_state, page.size);
    return page;
  }

  // After whole pages, appends another on the way to `expected` tokens. Returns false if it is not one of this plan.
  bool load_page(const SavedPage& page, int expected) {
    if (!store_.load_page(length_, expected, page.bytes())) return false;
    length_ = std::min(length_ + cpu::kPage, expected);
    return true;
  }

 private:
  using Op = ops::Journal::Op;

  void go_back(int length) {
    const int kept = std::min(length_, length);
    length_ = reach(length);
    store_.states().rewind(length_);
    store_.truncate(length_ ? kept : 0);
  }

  ops::KvStore::Write write_of(int count, int step) const {
    return {length_, length_ + std::min(count, std::max(step, plan()->backend.max_step_tokens())), length_ + count};
  }

  ops::Journal::Name name_;
  ops::KvStore store_;
  int length_ = 0;
};

// Some tokens that only stand in for a picture or a sound.
struct Mark {
  int start, length;
  Digest content;

  int end() const { return start + length; }
  bool operator==(const Mark&) const = default;
};

// Tokens, and a cache of the first of them. Whatever the cache lacks or loses can be computed again.
struct Sequence {
  std::vector<uint32_t> tokens;
  std::optional<KvCache> cache;
  // Of the adapter under which it runs, or zero.
  Digest adapter = {};
  // In order. They may go on past the tokens.
  std::vector<Mark> marks = {};

  // A step that is running may have cached a token that the host has yet to see.
  int held() const { return cache ? std::min(cache->length(), int(tokens.size())) : 0; }

  Sequence fork(int length) const {
    return {{tokens.begin(), tokens.begin() + length},
            cache ? std::optional(cache->fork(length)) : std::nullopt,
            adapter,
            marks};
  }
};

}  // namespace mi::cache
