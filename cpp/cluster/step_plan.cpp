#include "cluster/step_plan.h"

#include "base/error.h"
#include "cache/options.h"

namespace mi::cluster {
namespace {

using ops::Journal;

constexpr uint32_t kMaxLength = 1 << 25, kMaxStepTokens = 1 << 16;

void require_sense(bool holds) {
  if (!holds) throw Error(Code::cluster_failed, "The plan of a step makes no sense.");
}

template <class List>
void append_list(Words& words, const List& list) {
  words.push_back(uint32_t(list.size()));
  words.insert(words.end(), list.begin(), list.end());
}

std::span<const uint32_t> take_list(std::span<const uint32_t>& words) {
  require_sense(!words.empty() && words[0] < words.size());
  const auto list = words.subspan(1, words[0]);
  words = words.subspan(1 + list.size());
  return list;
}

// A tree's tokens see all that comes before the segment, so only the square of its own goes.
Words pack_mask(const ops::Segment& segment) {
  if (!segment.mask) return {};
  mx::array own = mx::contiguous(ops::columns_of(*segment.mask, segment.position, segment.count));
  own.eval();
  Words bits(ceil_div(own.size(), 32));
  for (size_t i = 0; i < own.size(); ++i) bits[i / 32] |= uint32_t(own.data<bool>()[i]) << i % 32;
  return bits;
}

mx::array unpack_mask(const ops::Segment& segment, std::span<const uint32_t> bits) {
  const size_t count = segment.count, end = segment.end();
  require_sense(bits.size() == size_t(ceil_div(count * count, 32)));
  std::vector<uint8_t> seen(count * end, 1);
  for (size_t i = 0; i < count * count; ++i)
    seen[i / count * end + segment.position + i % count] = bits[i / 32] >> i % 32 & 1;
  return mx::array(seen.begin(), {segment.count, segment.end()}, mx::bool_);
}

}  // namespace

Words write_plan(const Words& journal, const models::Batch& batch, bool with_tokens) {
  Words words, counts;
  append_list(words, journal);
  for (const ops::Segment& segment : batch.segments) counts.push_back(segment.count);
  append_list(words, counts);
  for (const ops::Segment& segment : batch.segments) {
    append_list(words, segment.depths);
    append_list(words, pack_mask(segment));
  }
  append_list(words, batch.wanted);
  mx::array tokens = with_tokens ? mx::contiguous(*batch.tokens) : ops::array_of({});
  tokens.eval();
  append_list(words, tokens.size() ? std::span(tokens.data<uint32_t>(), tokens.size()) : std::span<uint32_t>());
  return words;
}

Mirror::Mirror(std::shared_ptr<const ops::KvPlan> plan, int vocab)
    : plan_(std::move(plan)), wide_plan_(cache::widen(*plan_)), vocab_(vocab) {}

void Mirror::replay(std::span<const uint32_t> entry, std::vector<std::pair<uint32_t, ops::Segment>>& extended) {
  using enum Journal::Op;
  const auto op = Journal::Op(entry[0]);
  const uint32_t id = entry[1];
  if (op == open) {
    require_sense(!entry[2] || wide_plan_);
    return require_sense(caches_.emplace(id, cache::KvCache(entry[2] ? wide_plan_ : plan_)).second);
  }
  const auto found = caches_.find(op == copy ? entry[2] : id);
  require_sense(found != caches_.end());
  cache::KvCache& cache = found->second;
  if (op == copy) return require_sense(caches_.emplace(id, cache).second);
  require_sense(entry[2] <= kMaxLength && entry[3] <= kMaxLength && uint32_t(cache.length()) <= kMaxLength);
  const int amount = int(entry[2]);
  // Only what was last done to a cache can be a segment.
  std::erase_if(extended, [&](const auto& known) { return known.first == id; });
  switch (op) {
    case close:
      return void(caches_.erase(found));
    case reserve:
      return cache.reserve(amount, int(entry[3]));
    case extend:
      return extended.push_back({id, cache.extend(amount)});
    case rewind:
      return cache.rewind(amount);
    case take_back:
      return cache.take_back(amount);
    case shed:
      return cache.shed();
    default:
      require_sense(false);
  }
}

models::Batch Mirror::read_plan(std::span<const uint32_t> words) {
  std::vector<std::pair<uint32_t, ops::Segment>> extended;
  auto journal = take_list(words);
  require_sense(journal.size() % Journal::kWords == 0);
  for (; !journal.empty(); journal = journal.subspan(Journal::kWords)) replay(journal, extended);

  const auto counts = take_list(words);
  require_sense(!counts.empty() && counts.size() <= extended.size());
  models::Batch batch;
  uint32_t total = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    ops::Segment& segment = batch.segments.emplace_back(extended[extended.size() - counts.size() + i].second);
    const auto depths = take_list(words), mask = take_list(words);
    require_sense(counts[i] && counts[i] == uint32_t(segment.count) && (total += counts[i]) <= kMaxStepTokens);
    require_sense(segment.store->plan() == batch.segments[0].store->plan());
    require_sense(depths.empty() || depths.size() == counts[i]);
    segment.depths.assign(depths.begin(), depths.end());
    if (!mask.empty()) segment.mask = unpack_mask(segment, mask);
  }
  const auto wanted = take_list(words), tokens = take_list(words);
  require_sense(!wanted.empty() && std::ranges::is_sorted(wanted) && wanted.back() < total && wanted.size() <= total);
  batch.wanted.assign(wanted.begin(), wanted.end());
  if (tokens.empty()) return batch;
  require_sense(tokens.size() == total && std::ranges::max(tokens) < uint32_t(vocab_));
  batch.tokens = ops::array_of(tokens);
  return batch;
}

}  // namespace mi::cluster
