#pragma once

#include <span>

#include "ops/slab.h"

namespace mi::ops {

// Room for one sequence's keys and values in every layer. A copy shares it until either is written. A group of layers
// with a window is a ring: it lets go of the pages that no later token sees.
class KvStore {
 public:
  // A step writes from `position` up to `end`. The sequence is expected to go on to `expected`, at least.
  struct Write {
    int position, end, expected;
  };

  explicit KvStore(std::shared_ptr<const KvPlan> plan) : plan_(std::move(plan)), runs_(plan_->groups.size()) {}

  const std::shared_ptr<const KvPlan>& plan() const { return plan_; }

  // The least that `reserve` would take.
  size_t needs(Write write) const;
  // Makes those positions writable. If it throws OUT_OF_MEMORY, the content is as it was.
  void reserve(Write write);
  // The sequence can go on from any length from this one up, and from 0.
  int floor() const;
  // Lets go of what lies wholly past this length.
  void truncate(int length);

  // The page that starts at `at`, as in Slab. It holds nothing of a ring that has moved on, and is then not `whole`.
  bool whole(int at) const;
  Block save_page(int at, int valid, size_t& bytes) const;
  // Appends a page. Returns false, and changes nothing, if the bytes cannot be one.
  bool load_page(int at, int expected, std::span<const uint8_t> bytes);

  // A group's slabs hold consecutive positions from `first` on.
  struct Run {
    int first = 0;
    std::vector<std::shared_ptr<Slab>> slabs;

    int end() const { return slabs.empty() ? first : first + int(slabs.size()) * slabs[0]->capacity(); }
    // Calls visit(slab, position in it, position in the sequence, count) for the slabs that hold `from` up to `to`.
    template <class Visit>
    void each(int from, int to, Visit visit) const {
      for (int capacity = slabs[0]->capacity(), count; from < to; from += count) {
        const int at = (from - first) % capacity;
        count = std::min(capacity - at, to - from);
        visit(*slabs[(from - first) / capacity], at, from, count);
      }
    }
  };
  const std::vector<Run>& runs() const { return runs_; }

 private:
  int first_needed(int group, int position) const;
  int end_of(int group, Write write) const {
    return plan_->groups[group].window ? write.end : std::max(write.end, write.expected);
  }
  // In positions.
  int lacks(int group, Write write) const;
  void reserve(int group, Write write);

  std::shared_ptr<const KvPlan> plan_;
  std::vector<Run> runs_;
};

}  // namespace mi::ops
