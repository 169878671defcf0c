#include "ops/kv_store.h"

#include "base/error.h"

namespace mi::ops {

using cpu::kPage;

int KvStore::first_needed(int group, int position) const {
  return std::max(runs_[group].first, plan_->groups[group].oldest_seen(position) / kPage * kPage);
}

void KvStore::Run::locate(int from, int to, Places& places) const {
  each(from, to, [&](const Slab& slab, int at, int, int count) { places.append(slab.start() + at, count); });
}

bool KvStore::wants_pages(int group, Write write) const {
  // Gathering more positions at each step would cost more than a call of their own.
  constexpr int kMostGathered = 1024;
  if (plan_->layout != KvLayout::adaptive) return plan_->layout == KvLayout::paged;
  return plan_->crowded && end_of(group, write) - first_needed(group, write.position) <= kMostGathered;
}

bool KvStore::takes_pages(int group, Write write) const {
  const auto& slabs = runs_[group].slabs;
  return slabs.empty() ? wants_pages(group, write) : slabs[0]->is_page();
}

int KvStore::lacks(int group, Write write) const {
  const Run& run = runs_[group];
  const int end = end_of(group, write);
  if (!takes_pages(group, write)) {
    const bool serves = end <= run.end() && run.slabs[0].use_count() == 1;
    return serves ? 0 : round_up(end - first_needed(group, write.position), room_step(false));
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

bool KvStore::affords(int group, Write write, int more_positions) const {
  return !plan_->mirrored &&
         needs(write) + more_positions / kPage * plan_->page_bytes(group) <= plan_->budget->available();
}

void KvStore::adapt(int group, Write write) {
  const bool paged = wants_pages(group, write);
  if (paged == takes_pages(group, write)) return;
  const int first = first_needed(group, write.position);
  const int room = round_up(end_of(group, write) - first, room_step(paged));
  if (!affords(group, write, room)) return;
  const auto arena = paged ? plan_->arena_with(group, room / kPage, true) : nullptr;
  Run &run = runs_[group], moved{first, {}};
  while (moved.end() < first + room)
    moved.slabs.push_back(std::make_shared<Slab>(*plan_, group, paged ? kPage : room, Slab::Piece()));
  Places from, to;
  run.locate(first, std::min(run.end(), moved.end()), from);
  moved.locate(first, first + from.count(), to);
  if (from.count()) moved.arena().copy(run.arena(), from, to);
  run = std::move(moved);
}

void KvStore::add_pages(int group, Write write) {
  Run& run = runs_[group];
  const int first = first_needed(group, write.position);
  const auto page = [&](Slab::Piece start, Block::Use use) {
    return std::make_shared<Slab>(*plan_, group, kPage, start, use);
  };
  run.slabs.erase(run.slabs.begin(), run.slabs.begin() + (first - run.first) / kPage);
  run.first = first;
  // All at once, so that an arena grows once.
  const int pages = plan_->backend.plain ? lacks(group, write) / kPage : 0;
  const auto arena = pages ? plan_->arena_with(group, pages, true) : nullptr;
  for (size_t i = (write.position - first) / kPage; first + int(i) * kPage < end_of(group, write); ++i) {
    // A reply may end anywhere in its last page.
    const bool half_full = end_of(group, write) - first - int(i) * kPage >= kPage / 2;
    if (i == run.slabs.size()) run.slabs.push_back(page({}, half_full ? Block::Use::whole : Block::Use::sparse));
    if (run.slabs[i].use_count() > 1) run.slabs[i] = page({run.slabs[i].get(), 0, kPage}, Block::Use::whole);
  }
}

void KvStore::reserve(int group, Write write) {
  // Only a write that says how far it expects to go may give up room that was reserved.
  if (write.expected) adapt(group, write);
  if (takes_pages(group, write)) return add_pages(group, write);
  const int least = lacks(group, write), first = first_needed(group, write.position);
  if (!least) return;
  // Growing copies, so it takes a quarter more if that is to be had.
  const int ample = std::max(least, round_up((write.position - first) / 4 * 5, room_step(false)));
  Run& run = runs_[group];
  const Slab::Piece kept{run.slabs.empty() ? nullptr : run.slabs[0].get(), first - run.first,
                         round_up(write.position, kPage) - first};
  run = {first, {std::make_shared<Slab>(*plan_, group, affords(group, write, ample - least) ? ample : least, kept)}};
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
