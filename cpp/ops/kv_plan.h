#pragma once

#include "ops/budget.h"
#include "ops/kv_codec.h"

namespace mi::ops {

enum class KvLayout {
  // Pages that never move. Sequences share them, and copy the one that they write.
  paged,
  // One buffer, which is copied to grow, or to be written while it is shared.
  contiguous,
};

// How all of a model's sequences keep their keys and values. Layers that are alike form a group, which is stored as
// one.
struct KvPlan {
  struct Slot {
    int group, layer;
  };

  // `layers` are the model's, in order. One that stands for several says so in its own `layers`.
  KvPlan(const Backend& backend, const std::vector<KvShape>& layers, KvLayout layout, std::shared_ptr<Budget> budget);

  // Of 128 positions of a group, and of all groups.
  size_t page_bytes(int group) const;
  size_t page_bytes() const;
  // Room is taken in multiples of this many positions.
  int step() const;
  // The most that a sequence of this length holds.
  size_t bytes_for(int length) const;
  bool has_windows() const;

  Backend backend;
  KvLayout layout;
  std::shared_ptr<Budget> budget;
  std::vector<KvShape> groups;
  // For each of the model's layers.
  std::vector<Slot> slots;
};

}  // namespace mi::ops
