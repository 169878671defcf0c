#pragma once

#include <map>
#include <set>
#include <span>

#include "ops/budget.h"
#include "ops/kv_codec.h"

namespace mi::ops {

// Places in an arena, in order.
class Places {
 public:
  Places() = default;
  Places(int first, int count) { append(first, count); }

  void append(int first, int count);
  int count() const { return count_; }
  bool is_one_run() const { return runs_.size() == 1; }
  int first() const { return runs_[0].first; }
  // As uint32 [count].
  const mx::array& listed() const;
  // As uint32 [sequences, heads, count / sequences], where each head's places follow `capacity` of the head before.
  const mx::array& by_head(int sequences, int heads, int capacity) const;

 private:
  std::vector<std::pair<int, int>> runs_;
  int count_ = 0;
  mutable std::optional<mx::array> listed_;
  mutable std::map<std::array<int, 3>, mx::array> by_head_;
};

// The cache of a group of layers in MLX's arrays: for each layer, its `parts_of`, each [1, heads, capacity, width]. It
// holds one contiguous sequence, or the pages of all a model's sequences, so that one call can attend to all of them.
class Arena : public Budget::Slack {
 public:
  Arena(const Backend& backend, const KvShape& shape, size_t page_bytes);

  // Gives it this many pages. The content stays where it is.
  void resize(int pages);
  int pages() const { return int(owners_.size()); }
  int free_pages() const { return int(free_.size()); }

  // Sets `start` to the first place of some free pages, and keeps it so when `trim` moves them. Only an arena that is
  // otherwise empty can lend more than one.
  void lend(int& start, int pages);
  void take_back(int start, int pages);

  size_t idle_bytes() const override { return free_.size() * page_bytes_; }
  void trim() override;

  // A step does all its writing of a layer's array before it reads it. Otherwise MLX would copy the array.
  void write(int layer, int part, const Places& places, const mx::array& update);
  // The result is [sequences, heads, places of each, width].
  mx::array read(int layer, int part, const Places& places, int sequences = 1) const;
  std::span<const mx::array> arrays(int layer) const {
    return std::span(arrays_).subspan(layer * parts_.size(), parts_.size());
  }

  // Of all the layers and parts in turn. The results have buffers of their own.
  std::vector<mx::array> read_all(const Places& places) const;
  void write_all(const Places& places, const std::vector<mx::array>& updates);
  // The source may be this one.
  void copy(const Arena& source, const Places& from, const Places& to);

 private:
  mx::Device device_;
  KvShape shape_;
  std::vector<KvPart> parts_;
  size_t page_bytes_;
  std::vector<mx::array> arrays_;
  std::vector<int*> owners_;
  std::set<int> free_;
};

// `count` positions of [1, heads, positions, width].
mx::array positions_of(const mx::array& x, int at, int count);

}  // namespace mi::ops
