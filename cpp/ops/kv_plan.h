#pragma once

#include <map>

#include "ops/arena.h"
#include "ops/journal.h"

namespace mi::ops {

enum class KvLayout {
  // Pages that never move. Sequences share them, and copy the one that they write.
  paged,
  // One buffer, which is copied to grow, or to be written while it is shared.
  contiguous,
  // For MLX's own attention, which takes a call for each buffer and has to gather pages. A sequence is paged while it
  // is short and in a crowd, and otherwise contiguous.
  adaptive,
};

// Room is taken in multiples of this many positions. MLX's CUDA attention reuses its prepared kernels for caches that
// are a multiple of 256.
constexpr int room_step(bool paged) { return paged ? cpu::kPage : 256; }

// What a model keeps of each sequence.
struct CacheShape {
  // Its layers, in order, and then any others that they use. One that stands for several says so in its own `layers`,
  // and one that keeps no keys has no heads.
  std::vector<KvShape> layers;
  // How many floats are in each part of its recurrent state.
  std::vector<size_t> states = {};
};

// How all of a model's sequences keep their keys and values. Layers that are alike form a group, which is stored as
// one.
struct KvPlan {
  struct Slot {
    int group, layer;
  };

  KvPlan(const Backend& backend, const CacheShape& shape, KvLayout layout, std::shared_ptr<Budget> budget);

  // Of 128 positions of a group, and of all groups.
  size_t page_bytes(int group) const;
  size_t page_bytes() const;
  size_t state_bytes() const;
  // The most that a page takes once it is saved.
  size_t saved_bytes() const { return page_bytes() + state_bytes() + groups.size(); }
  // The most that a sequence of this length holds.
  size_t bytes_for(int length) const;
  bool is_recurrent() const { return !states.empty(); }
  // Whether a sequence can go back to any length.
  bool rewinds_freely() const;
  // For a plain backend: an arena in which this many pages of a group are free. Paged sequences share one while any
  // lives.
  std::shared_ptr<Arena> arena_with(int group, int pages, bool paged) const;
  // How many sequences are running.
  void expect(size_t sequences) const;

  Backend backend;
  KvLayout layout;
  std::shared_ptr<Budget> budget;
  std::vector<KvShape> groups;
  // For each of the model's layers. One that keeps no keys has a negative group.
  std::vector<Slot> slots;
  std::vector<size_t> states;
  mutable std::map<int, std::weak_ptr<Arena>> arenas;
  mutable bool crowded = false;
  // It is for sequences whose numbers have left float16's range.
  bool wide = false;
  // Other machines hold the rest of each cache, so what one takes may not depend on the memory that is free here.
  bool mirrored = false;
  // On the one of them that the others follow.
  std::shared_ptr<Journal> journal;
};

}  // namespace mi::ops
