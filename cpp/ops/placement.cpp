#include "ops/placement.h"

namespace mi::ops {
namespace {

using cpu::kPage;

// The most positions that a bunch gathers, padding included.
constexpr int kMaxGathered = 1 << 16;
// Lengths are rounded, since a GPU prepares kernels for each new shape.
constexpr int kLengthStep = 64;

mx::array array_of_ints(const std::vector<int>& values) {
  return mx::array(values.begin(), {int(values.size())}, mx::int32);
}

}  // namespace

Segment Segment::last(int kept) const {
  Segment tail{store, end() - kept, kept, {}, {}, both_ways, shift, {}, {}, windowed_horizons};
  if (mask) tail.mask = mx::slice(*mask, {count - kept, 0}, mask->shape());
  if (!depths.empty()) tail.depths.assign(depths.end() - kept, depths.end());
  if (!points.empty()) tail.points.assign(points.end() - kept, points.end());
  if (!horizons.empty()) tail.horizons.assign(horizons.end() - kept, horizons.end());
  return tail;
}

bool has_points(std::span<const Segment> segments) {
  return std::ranges::any_of(segments, [](const Segment& segment) { return !segment.points.empty(); });
}

std::vector<Point> points_of(std::span<const Segment> segments) {
  std::vector<Point> points;
  for (const Segment& segment : segments) {
    for (int token = 0; token < segment.count; ++token) points.push_back(segment.point_of(token));
  }
  return points;
}

std::vector<Placement> Placement::of(std::span<const Segment> segments, int group) {
  std::vector<Placement> all;
  for (int i = 0, token = 0; i < int(segments.size()); token += segments[i++].count) {
    if (all.empty() || &all.back().arena() != segments[i].store->runs()[group].slabs[0]->arena())
      all.emplace_back(group, i, token);
    Placement& last = all.back();
    last.segments = segments.subspan(last.first_segment, last.segments.size() + 1);
    last.tokens += segments[i].count;
  }
  return all;
}

void Placement::append(int segment, int from, int to, Places& places) const {
  run(segment).each(from, to,
                    [&](const Slab& slab, int at, int, int count) { places.append(slab.start() + at, count); });
}

const Places& Placement::fresh() const {
  for (int i = 0; fresh_.count() < tokens; ++i) append(i, segments[i].position, segments[i].end(), fresh_);
  return fresh_;
}

const mx::array& Placement::positions() const {
  if (positions_) return *positions_;
  std::vector<int> all;
  for (const Segment& segment : segments) {
    for (int token = 0; token < segment.count; ++token) all.push_back(segment.depth_of(token));
  }
  return positions_.emplace(array_of_ints(all));
}

const mx::array& Placement::rotations(const Rope& rope) const {
  if (!rotations_.contains(&rope)) rotations_.emplace(&rope, rope.rotations_at(points_of(segments)));
  return rotations_.at(&rope);
}

const Places& Placement::seen(int segment) const {
  Places& places = seen_[segment];
  if (!places.count()) append(segment, oldest(segment), segments[segment].end(), places);
  return places;
}

Placement::Bunch Placement::make_bunch(int first) const {
  Bunch bunch{0, {}, {}};
  std::vector<int> lengths;
  int longest = 0;
  for (int i = first, total = 0; i < int(segments.size()) && segments[i].count == 1 && !segments[i].mask; ++i) {
    const int length = segments[i].end() - oldest(i), padded = std::max(longest, round_up(length, kLengthStep));
    const int64_t gathered = int64_t(padded) * (bunch.count + 1);
    if (gathered > kMaxGathered || gathered > 2 * (total += length + kPage)) break;
    lengths.push_back(length);
    longest = padded;
    ++bunch.count;
  }
  if (bunch.count < 2) return bunch;
  for (int i = 0; i < bunch.count; ++i) {
    append(first + i, oldest(first + i), segments[first + i].end(), bunch.seen);
    // Padding repeats a position of its own. Any other might hold a NaN, which no mask hides.
    const int own = seen(first + i).first();
    for (int at = lengths[i]; at < longest; ++at) bunch.seen.append(own, 1);
  }
  bunch.mask = mx::arange(longest) < mx::reshape(array_of_ints(lengths), {bunch.count, 1, 1, 1});
  return bunch;
}

const Placement::Bunch* Placement::bunch_at(int segment) const {
  auto found = bunches_.find(segment);
  if (found == bunches_.end()) found = bunches_.emplace(segment, make_bunch(segment)).first;
  return found->second.mask ? &found->second : nullptr;
}

const mx::array& Placement::table() const {
  if (table_) return *table_;
  std::vector<int> table(3 * tokens + 2 * segments.size());
  for (int i = 0, token = 0; i < int(segments.size()); ++i) {
    const Segment& segment = segments[i];
    table[3 * tokens + 2 * i] = token;
    table[3 * tokens + 2 * i + 1] = segment.count;
    const int first_page = oldest(i) / kPage, pages = int(table.size()) - first_page;
    run(i).each(first_page * kPage, segment.end(), [&](const Slab& slab, int at, int, int count) {
      for (int page = 0; page < count; page += kPage) table.push_back(slab.start() + at + page);
    });
    for (int position = segment.position; position < segment.end(); ++position, ++token) {
      table[3 * token] = position;
      table[3 * token + 1] = table[pages + position / kPage] + position % kPage;
      table[3 * token + 2] = pages;
    }
  }
  return table_.emplace(array_of_ints(table));
}

}  // namespace mi::ops
