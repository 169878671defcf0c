#include "engine/prefixes.h"

#include "engine/scheduler.h"
#include "engine/thread.h"

namespace mi::engine {
namespace {

using cpu::kPage;

// Pages that are read between two steps, and pages that may wait to be written. Past that, they are not kept on disk.
constexpr size_t kMaxReadBytes = 128 << 20, kMaxWriteBytes = 1 << 30;

}  // namespace

Prefixes::Prefixes(std::shared_ptr<const ops::KvPlan> plan, const PrefixOptions& options,
                   std::shared_ptr<cache::PageFiles> files, Digest fingerprint, std::function<void()> wake)
    : plan_(std::move(plan)),
      shared_(options.shared),
      memory_(options.max_bytes),
      files_(std::move(files)),
      fingerprint_(fingerprint),
      wake_(std::move(wake)) {}

cache::Sequence* Prefixes::sequence_of(const Row& row) const {
  cache::Sequence* sequence = row.request->sequence();
  return shared_ && sequence && sequence->cache && sequence->cache->plan() == plan_ ? sequence : nullptr;
}

bool Prefixes::start(Row& row, const std::vector<Other>& others) {
  if (row.fetch && !row.fetch->done) return false;
  if (!sequence_of(row)) return row.fetch = nullptr, true;
  if (row.fetch) take_fetched(row);
  if (!takes_from_memory(row, others)) return false;
  if (files_ && !row.missed_disk) fetch(row);
  if (row.fetch) return false;
  // The pages that were read may end without a ring's window, or without a state.
  cache::KvCache& cache = row.request->cache();
  if (cache.reach(cache.length()) == cache.length()) return true;
  cache.rewind(cache.length());
  row.missed_disk = true;
  return takes_from_memory(row, others);
}

bool Prefixes::takes_from_memory(Row& row, const std::vector<Other>& others) {
  cache::Sequence& own = *sequence_of(row);
  const auto wanted = std::span(own.tokens).first(row.request->reusable());
  std::vector<const cache::Sequence*> sequences;
  std::vector<Holder> holders;
  const auto consider = [&](const cache::Sequence& other, bool computing) {
    if (&other == &own || !other.cache || other.cache->plan() != plan_ || other.adapter != own.adapter) return;
    sequences.push_back(&other);
    const int common = std::min(int(wanted.size()), cache::common_length(own, other));
    holders.push_back({common, other.cache->reach(common), other.held(), computing});
  };
  for (const cache::Sequence& entry : memory_.entries()) consider(entry, false);
  for (const auto [sequence, computing] : others) consider(*sequence, computing);

  const Reuse reuse = plan_reuse(holders, own.held());
  if (reuse.wait) return false;
  if (reuse.holder >= 0) {
    own.cache = sequences[reuse.holder]->cache->fork(reuse.length);
    memory_.touch(sequences[reuse.holder]);
  }
  if (plan_->rewinds_freely() || !row.request->is_kept()) return true;
  row.snapshots = plan_snapshots(wanted, row.request->turn_ends(), reuse);
  // Another question about the same pictures starts there.
  if (!own.marks.empty()) row.snapshots.push_back(own.marks.back().end());
  // On disk, a state can only follow a whole page.
  for (size_t i = files_ && plan_->is_recurrent() ? row.snapshots.size() : 0; i-- > 0;)
    row.snapshots.push_back(row.snapshots[i] / kPage * kPage);
  std::erase_if(row.snapshots, [&](int length) { return length <= reuse.length; });
  return true;
}

cache::PageKey Prefixes::key_of(Row& row, int page) const {
  const uint32_t* tokens = row.request->sequence()->tokens.data();
  const Digest origin = fingerprint_.then(row.request->sequence()->adapter);
  for (size_t i = row.page_names.size(); i <= size_t(page); ++i) {
    Digest name = (i ? row.page_names.back() : origin).then(tokens + i * kPage, kPage * sizeof *tokens);
    for (const auto& [start, length, content] : row.request->sequence()->marks) {
      if (size_t(start / kPage) == i) name = name.then(join(start, ' ', length)).then(content);
    }
    row.page_names.push_back(name);
  }
  return {row.page_names[page], {tokens + page * kPage, tokens + (page + 1) * kPage}};
}

void Prefixes::fetch(Row& row) {
  const cache::KvCache& cache = row.request->cache();
  const int first = cache.length() / kPage, end = row.request->reusable() / kPage;
  if (first >= end || first * kPage < cache.floor()) return;
  const size_t page_bytes = plan_->saved_bytes();
  if (!plan_->budget->make_room([&] { return 2 * page_bytes; })) return;
  const int count =
      int(std::clamp<size_t>(std::min(kMaxReadBytes, plan_->budget->available() / 4) / page_bytes, 1, end - first));
  std::vector<cache::PageKey> keys;
  for (int i = 0; i < count; ++i) keys.push_back(key_of(row, first + i));
  row.fetch = std::shared_ptr<Row::Fetch>(new Row::Fetch{first, count, plan_->budget->charge(count * page_bytes)});
  post_io(Urgency::awaited, [fetch = row.fetch, keys = std::move(keys), files = files_, page_bytes, wake = wake_,
                             in_transit = in_transit_]() mutable {
    for (const cache::PageKey& key : keys) {
      auto page = files->read(key, page_bytes);
      if (!page) break;
      fetch->pages.push_back(std::move(*page));
    }
    std::exchange(fetch, nullptr)->done = true;
    wake();
  });
}

void Prefixes::take_fetched(Row& row) {
  const std::shared_ptr<Row::Fetch> fetch = std::exchange(row.fetch, nullptr);
  cache::KvCache& cache = row.request->cache();
  // It may have been paused meanwhile.
  if (cache.length() < fetch->first * kPage) return;
  row.missed_disk = int(fetch->pages.size()) < fetch->count;
  if (!fetch->pages.empty() && cache.length() > fetch->first * kPage) cache.rewind(fetch->first * kPage);
  for (const cache::SavedPage& page : fetch->pages) {
    const int expected = int(row.request->sequence()->tokens.size());
    if (plan_->budget->make_room([&] { return cache.needs(expected - cache.length()); }) &&
        cache.load_page(page, expected))
      continue;
    row.missed_disk = true;
    break;
  }
}

void Prefixes::record(Row& row) {
  const cache::Sequence* sequence = sequence_of(row);
  if (!sequence || !row.request->is_kept()) return;
  // The step's own tokens are still in the ring, so this fork can be rewound to any length that the step passed.
  // A step of a recurrent model ends where the snapshot is due.
  const bool due = std::erase_if(row.snapshots, [&](int length) { return length <= sequence->held(); });
  if (due) memory_.insert(*sequence);
  if (files_) offer_pages(row, due && plan_->is_recurrent());
}

void Prefixes::offer_pages(Row& row, bool with_state) {
  const cache::Sequence& sequence = *sequence_of(row);
  for (int& page = row.pages_offered; page < sequence.held() / kPage; ++page) {
    if (!sequence.cache->store().whole(page * kPage)) continue;
    const cache::PageKey key = key_of(row, page);
    const bool last = with_state && (page + 1) * kPage == sequence.held();
    if (!files_->claim(key.name) && !last) continue;
    const size_t page_bytes = last ? plan_->saved_bytes() : plan_->page_bytes();
    const size_t waiting = (in_transit_.use_count() - 1) * plan_->page_bytes();
    if (waiting > kMaxWriteBytes || !plan_->budget->make_room([&] { return page_bytes; }))
      return files_->forget(key.name);
    const auto saved = std::make_shared<cache::SavedPage>(sequence.cache->save_page(page, last));
    post_io(Urgency::background, [files = files_, key, saved, page, charge = plan_->budget->charge(page_bytes),
                                  in_transit = in_transit_] { files->write(key, *saved, page); });
  }
}

void Prefixes::keep(Row& row) {
  if (const cache::Sequence* sequence = sequence_of(row); sequence && row.request->is_kept()) memory_.insert(*sequence);
}

void Prefixes::leave(Row& row) {
  if (row.page_names.empty()) return;
  post_io(Urgency::background, [files = files_, names = std::move(row.page_names)] { files->touch(names); });
}

}  // namespace mi::engine
