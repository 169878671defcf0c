#pragma once

#include <string>
#include <vector>

namespace mi::cluster {

constexpr int kMaxRanks = 16;

struct Spec {
  // Of every rank, for messages. Empty for a model on one machine.
  std::vector<std::string> names = {};
  int rank = 0;
  // Or else every rank has a part of every layer.
  bool pipeline = false;

  int size() const { return int(names.size()); }
  explicit operator bool() const { return !names.empty(); }
};

// Layers from `first` up to `end`.
struct Range {
  int first, end;

  bool has(int layer) const { return layer >= first && layer < end; }
};

}  // namespace mi::cluster
