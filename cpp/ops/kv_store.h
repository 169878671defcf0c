#pragma once

#include <span>

#include "ops/slab.h"
#include "ops/state.h"

namespace mi::ops {

// Room for one sequence's keys and values in every layer, and for its recurrent state. A copy shares it until either is
// written. A group of layers with a window is a ring: it lets go of the pages that no later token sees.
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
  // A step that has been reserved is to write up to `end`.
  void advance(int end);
  // The longest length, of at most this one, from which the sequence can go on. That is 0 if it is below the `floor`,
  // unless the state before the last step serves.
  int reach(int length) const;
  int floor() const;
  // Lets go of the keys and values that lie wholly past this length.
  void truncate(int length);

  // The page that starts at `at`, as in Slab. It holds nothing of a ring that has moved on, and is then not `whole`.
  bool whole(int at) const;
  // The state goes with it if that is wanted, and there is one of just `at + valid` tokens.
  Block save_page(int at, int valid, bool with_state, size_t& bytes) const;
  // Appends a page. Returns false, and changes nothing, if the bytes cannot be one.
  bool load_page(int at, int expected, std::span<const uint8_t> bytes);

  // A group's slabs hold consecutive positions from `first` on.
  struct Run {
    int first = 0;
    std::vector<std::shared_ptr<Slab>> slabs;

    int end() const { return slabs.empty() ? first : first + int(slabs.size()) * slabs[0]->capacity(); }
    // For a plain backend: the arena of its slabs, and the places there of the positions `from` up to `to`.
    Arena& arena() const { return *slabs[0]->arena(); }
    void locate(int from, int to, Places& places) const;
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
  const States& states() const { return states_; }
  States& states() { return states_; }

  // For a drafter that reads them: the model's outputs for the last tokens that ran, from the position `first` on.
  struct Trail {
    int first;
    mx::array rows;
  };
  std::optional<Trail> trail;

 private:
  int ring_floor() const;
  int first_needed(int group, int position) const;
  int end_of(int group, Write write) const {
    return plan_->groups[group].window ? write.end : std::max(write.end, write.expected);
  }
  // The layout that suits a write, and the one that a group has, if it has any.
  bool wants_pages(int group, Write write) const;
  bool takes_pages(int group, Write write) const;
  // In positions.
  int lacks(int group, Write write) const;
  bool affords(int group, Write write, int more_positions) const;
  void reserve(int group, Write write);
  void add_pages(int group, Write write);
  // To the other layout, if that suits the write and there is memory for the copy.
  void adapt(int group, Write write);

  std::shared_ptr<const KvPlan> plan_;
  std::vector<Run> runs_;
  States states_;
};

}  // namespace mi::ops
