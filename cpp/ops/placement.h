#pragma once

#include <span>

#include "ops/kv_store.h"
#include "ops/rope.h"

namespace mi::ops {

// One sequence's share of a batch: its next `count` tokens, which follow the `position` that it has in `store`.
struct Segment {
  KvStore* store;
  int position, count;
  // Bool [count, position + count], for tokens that see only some of those before them: the branches of a tree.
  std::optional<mx::array> mask = std::nullopt;
  // For each token, the position by which it is rotated, unless that is its place in the cache.
  std::vector<int> depths = {};
  // Every token sees all of the segment, and what the first sees before it.
  bool both_ways = false;
  // Added to each depth: a picture on a grid takes fewer positions than it has tokens.
  int shift = 0;
  // In place of the depths, if some of the tokens lie on such a grid.
  std::vector<Point> points = {};
  // For each token, the last position that it sees, if some see past their own. It excludes a mask.
  std::vector<int> horizons = {};
  // They hold only in layers with a window.
  bool windowed_horizons = false;

  int end() const { return position + count; }
  int depth_of(int token) const { return shift + (depths.empty() ? position + token : depths[token]); }
  Point point_of(int token) const {
    const int depth = depth_of(token);
    return points.empty() ? Point{depth, depth, depth} : points[token];
  }
  bool looks_ahead(const KvShape& shape) const { return !horizons.empty() && (shape.window || !windowed_horizons); }
  bool is_usual() const { return !mask && depths.empty() && !both_ways && horizons.empty(); }
  // Its last tokens.
  Segment last(int kept) const;
};

// Whether any token of theirs lies on a grid, and the points of all.
bool has_points(std::span<const Segment> segments);
std::vector<Point> points_of(std::span<const Segment> segments);

// Some consecutive segments of a batch. It serves all the layers for one step, and works out each answer once.
class Stretch {
 public:
  Stretch(std::span<const Segment> batch, int first, int count);

  // Int32 [tokens].
  const mx::array& positions() const;
  // As Rope::rotations_at, of the new tokens.
  const mx::array& rotations(const Rope& rope) const;

  std::span<const Segment> segments;
  // In the batch.
  int first_segment, first_token, tokens;

 private:
  mutable std::map<const Rope*, mx::array> rotations_;
  mutable std::optional<mx::array> positions_;
};

// A token and its draft.
constexpr int kFewTokens = 17;

// A stretch whose positions, for one group of layers, are in one arena.
class Placement : public Stretch {
 public:
  // Segments of the same few tokens each, whose positions are padded to one length so that they can attend together.
  struct Bunch {
    int count;
    Places seen;
    // Bool [count, 1, tokens of each, length].
    std::optional<mx::array> mask;
  };

  Placement(const Stretch& stretch, int group) : Stretch(stretch), group_(group) {}
  // Of all the segments. Several may have the same arena.
  static std::vector<Placement> of(std::span<const Segment> segments, int group);

  Arena& arena() const { return run(0).arena(); }
  const KvShape& shape() const { return segments[0].store->plan()->groups[group_]; }

  // Of the new tokens.
  const Places& fresh() const;
  // All that a segment's tokens see.
  const Places& seen(int segment) const;
  // The bunch that starts at a segment, if any does.
  const Bunch* bunch_at(int segment) const;
  // For our GPU kernels: metal/arguments.h describes it.
  const mx::array& table() const;

 private:
  const KvStore::Run& run(int segment) const { return segments[segment].store->runs()[group_]; }
  int oldest(int segment) const { return shape().oldest_seen(segments[segment].position); }
  Bunch make_bunch(int first) const;

  int group_;
  mutable Places fresh_;
  mutable std::map<int, Places> seen_;
  mutable std::map<int, Bunch> bunches_;
  mutable std::optional<mx::array> table_;
};

}  // namespace mi::ops
