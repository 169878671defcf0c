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

int tokens_in(std::span<const Segment> segments) {
  int tokens = 0;
  for (const Segment& segment : segments) tokens += segment.count;
  return tokens;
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

Stretch::Stretch(std::span<const Segment> batch, int first, int count)
    : segments(batch.subspan(first, count)),
      first_segment(first),
      first_token(tokens_in(batch.first(first))),
      tokens(tokens_in(segments)) {}

const mx::array& Stretch::positions() const {
  if (positions_) return *positions_;
  std::vector<int> all;
  for (const Segment& segment : segments) {
    for (int token = 0; token < segment.count; ++token) all.push_back(segment.depth_of(token));
  }
  return positions_.emplace(array_of_ints(all));
}

const mx::array& Stretch::rotations(const Rope& rope) const {
  if (!rotations_.contains(&rope)) rotations_.emplace(&rope, rope.rotations_at(points_of(segments)));
  return rotations_.at(&rope);
}

std::vector<Placement> Placement::of(std::span<const Segment> segments, int group) {
  const auto arena = [&](int segment) { return &segments[segment].store->runs()[group].arena(); };
  std::vector<Placement> all;
  for (int first = 0, end = 1; end <= int(segments.size()); ++end) {
    if (end < int(segments.size()) && arena(end) == arena(first)) continue;
    all.emplace_back(Stretch(segments, first, end - first), group);
    first = end;
  }
  return all;
}

const Places& Placement::fresh() const {
  for (int i = 0; fresh_.count() < tokens; ++i) run(i).locate(segments[i].position, segments[i].end(), fresh_);
  return fresh_;
}

const Places& Placement::seen(int segment) const {
  Places& places = seen_[segment];
  if (!places.count()) run(segment).locate(oldest(segment), segments[segment].end(), places);
  return places;
}

Placement::Bunch Placement::make_bunch(int first) const {
  const int each = segments[first].count;
  const auto fits = [&](const Segment& segment) { return segment.count == each && segment.is_usual(); };
  Bunch bunch{0, {}, {}};
  int longest = 0;
  for (int i = first, total = 0; each <= kFewTokens && i < int(segments.size()) && fits(segments[i]); ++i) {
    const int length = segments[i].end() - oldest(i), padded = std::max(longest, round_up(length, kLengthStep));
    const int64_t gathered = int64_t(padded) * (bunch.count + 1);
    if (gathered > kMaxGathered || gathered > 2 * (total += length + kPage)) break;
    longest = padded;
    ++bunch.count;
  }
  if (bunch.count < 2) return bunch;
  // Where each token is among the positions that its segment sees.
  std::vector<int> ranks;
  for (int i = first; i < first + bunch.count; ++i) {
    const int length = seen(i).count();
    run(i).locate(oldest(i), segments[i].end(), bunch.seen);
    // Padding repeats a position of its own. Any other might hold a NaN, which no mask hides.
    for (int at = length, own = seen(i).first(); at < longest; ++at) bunch.seen.append(own, 1);
    for (int at = length - each; at < length; ++at) ranks.push_back(at);
  }
  const mx::array distances = mx::array(ranks.begin(), {bunch.count, 1, each, 1}, mx::int32) - mx::arange(longest);
  bunch.mask = shape().window ? distances >= 0 && distances < shape().window : distances >= 0;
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
