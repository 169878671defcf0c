#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <list>
#include <vector>

namespace mi::weights {

// Which expert to evict: the one that has been wanted least of late, and of those the one that was used last. Steps
// pass through the layers in a cycle, so that one will be wanted again last. Every call takes constant time.
class ExpertPolicy {
 public:
  explicit ExpertPolicy(size_t experts = 0) : entries_(experts) {}

  // Counts a use, and keeps the expert from being evicted until it is offered.
  void want(int expert) {
    Entry& entry = aged(expert);
    if (entry.offered) ranks_[entry.count].erase(entry.place);
    entry.offered = false;
    entry.count = std::min(entry.count + 1, kMaxCount);
  }

  void offer(int expert) {
    Entry& entry = aged(expert);
    entry.place = ranks_[entry.count].insert(ranks_[entry.count].begin(), expert);
    entry.offered = true;
  }

  // Negative if none is offered.
  int evict() {
    for (std::list<int>& rank : ranks_) {
      if (rank.empty()) continue;
      const int expert = rank.front();
      rank.pop_front();
      entries_[expert].offered = false;
      return expert;
    }
    return -1;
  }

  void begin_step() {
    if (++steps_ % kHalfLife) return;
    for (int count = 1; count <= kMaxCount; ++count) ranks_[count / 2].splice(ranks_[count / 2].end(), ranks_[count]);
  }

 private:
  static constexpr int kMaxCount = 31, kHalfLife = 16;

  struct Entry {
    // The count is as it was after that many halvings.
    int count = 0;
    uint64_t halvings = 0;
    bool offered = false;
    std::list<int>::iterator place = {};
  };

  Entry& aged(int expert) {
    Entry& entry = entries_[expert];
    entry.count >>= std::min<uint64_t>(steps_ / kHalfLife - entry.halvings, 8);
    entry.halvings = steps_ / kHalfLife;
    return entry;
  }

  std::vector<Entry> entries_;
  // The offered experts, by count.
  std::array<std::list<int>, kMaxCount + 1> ranks_;
  uint64_t steps_ = 0;
};

}  // namespace mi::weights
