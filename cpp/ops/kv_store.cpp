#include "ops/kv_store.h"

#include "base/error.h"

namespace mi::ops {

using cpu::kPage;

int KvStore::first_needed(int group, int position) const {
  return std::max(runs_[group].first, plan_->groups[group].oldest_seen(position) / kPage * kPage);
}

int KvStore::lacks(int group, Write write) const {
  const Run& run = runs_[group];
  const int end = end_of(group, write);
  if (plan_->layout == KvLayout::contiguous) {
    const bool serves = end <= run.end() && run.slabs[0].use_count() == 1;
    return serves ? 0 : round_up(end - first_needed(group, write.position), plan_->step());
  }
  // Of the pages that it has, only the one that holds the last token can be both shared and written.
  const bool shared = write.position < run.end() && run.slabs[(write.position - run.first) / kPage].use_count() > 1;
  return shared * kPage + std::max(0, round_up(end, kPage) - run.end());
}

size_t KvStore::needs(Write write) const {
  size_t bytes = plan_->is_recurrent() && states_.lacks_room() ? plan_->state_bytes() : 0;
  for (int group = 0; group < int(runs_.size()); ++group) {
    if (const int positions = lacks(group, write)) bytes += positions / kPage * plan_->page_bytes(group);
  }
  return bytes;
}

void KvStore::reserve(int group, Write write) {
  Run& run = runs_[group];
  const int first = first_needed(group, write.position), end = end_of(group, write);
  const auto slab = [&](int capacity, Slab::Piece start) {
    return std::make_shared<Slab>(*plan_, group, capacity, start);
  };
  if (plan_->layout == KvLayout::paged) {
    run.slabs.erase(run.slabs.begin(), run.slabs.begin() + (first - run.first) / kPage);
    run.first = first;
    // All at once, so that an arena grows once.
    const int pages = plan_->backend.plain ? lacks(group, write) / kPage : 0;
    const auto arena = pages ? plan_->arena_with(group, pages) : nullptr;
    for (size_t i = (write.position - first) / kPage; first + int(i) * kPage < end; ++i) {
      if (i == run.slabs.size()) run.slabs.push_back(slab(kPage, {}));
      if (run.slabs[i].use_count() > 1) run.slabs[i] = slab(kPage, {run.slabs[i].get(), 0, kPage});
    }
    return;
  }
  const int least = lacks(group, write);
  if (!least) return;
  // Growing copies, so it takes a quarter more if that is to be had.
  const int ample = std::max(least, round_up((write.position - first) / 4 * 5, plan_->step()));
  const bool affordable = !plan_->mirrored && needs(write) + (ample - least) / kPage * plan_->page_bytes(group) <=
                                                  plan_->budget->available();
  const Slab::Piece kept{run.slabs.empty() ? nullptr : run.slabs[0].get(), first - run.first,
                         round_up(write.position, kPage) - first};
  run = {first, {slab(affordable ? ample : least, kept)}};
}

void KvStore::reserve(Write write) {
  if (needs(write)) {
    plan_->budget->require([&] { return needs(write); },
                           join("A cache of ", std::max(write.end, write.expected), " tokens"));
  }
  for (int group = 0; group < int(runs_.size()); ++group) reserve(group, write);
  if (plan_->is_recurrent()) states_.reserve(*plan_);
}

void KvStore::advance(int end) {
  if (plan_->is_recurrent()) states_.advance(end);
}

int KvStore::reach(int length) const {
  if (const State* state = states_.within(length); plan_->is_recurrent()) length = state ? state->length : 0;
  return length < ring_floor() ? 0 : length;
}

int KvStore::floor() const { return std::max(ring_floor(), states_.after() ? states_.after()->length : 0); }

int KvStore::ring_floor() const {
  int floor = 0;
  for (size_t group = 0; group < runs_.size(); ++group) {
    if (runs_[group].first) floor = std::max(floor, runs_[group].first + plan_->groups[group].window - 1);
  }
  return floor;
}

void KvStore::truncate(int length) {
  if (length == 0) trail.reset();
  for (Run& run : runs_) {
    if (length == 0) run = {};
    while (!run.slabs.empty() && run.end() - run.slabs[0]->capacity() >= length) run.slabs.pop_back();
  }
}

bool KvStore::whole(int at) const {
  return std::all_of(runs_.begin(), runs_.end(), [&](const Run& run) { return run.first <= at; });
}

// Each group that is held, perhaps the state, and then a byte for each group that says whether it is.
Block KvStore::save_page(int at, int valid, bool with_state, size_t& bytes) const {
  const State* state = states_.within(at + valid);
  with_state &= state && state->length == at + valid;
  Block block(plan_->saved_bytes() - (with_state ? 0 : plan_->state_bytes()));
  bytes = 0;
  for (int group = 0; group < int(runs_.size()); ++group) {
    if (runs_[group].first > at) continue;
    runs_[group].each(at, at + 1,
                      [&](const Slab& slab, int own, int, int) { slab.save_page(own, valid, block.data() + bytes); });
    bytes += plan_->page_bytes(group);
  }
  if (with_state) {
    state->save(block.data() + bytes);
    bytes += state->bytes();
  }
  for (const Run& run : runs_) block.data()[bytes++] = run.first <= at;
  return block;
}

bool KvStore::load_page(int at, int expected, std::span<const uint8_t> bytes) {
  if (bytes.size() < runs_.size()) return false;
  const auto held = bytes.last(runs_.size());
  size_t size = held.size();
  for (int group = 0; group < int(runs_.size()); ++group) {
    if (!held[group] && !plan_->groups[group].window) return false;
    if (held[group]) size += plan_->page_bytes(group);
  }
  if (size != bytes.size() && size + plan_->state_bytes() != bytes.size()) return false;

  reserve({at, at + kPage, expected});
  const uint8_t* next = bytes.data();
  for (int group = 0; group < int(runs_.size()); ++group) {
    if (!held[group]) {
      runs_[group] = {at + kPage, {}};
      continue;
    }
    runs_[group].each(at, at + 1, [&](Slab& slab, int own, int, int) { slab.load_page(own, next); });
    next += plan_->page_bytes(group);
  }
  if (size < bytes.size()) {
    states_.advance(std::min(at + kPage, expected));
    states_.after()->load(next);
  }
  return true;
}

}  // namespace mi::ops
