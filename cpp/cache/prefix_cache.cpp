#include "cache/prefix_cache.h"

namespace mi::cache {
namespace {

// Every request is compared with every entry.
constexpr size_t kMaxEntries = 1024;

bool covers(const Sequence& a, const Sequence& b) {
  return a.adapter == b.adapter && a.held() >= b.held() && a.cache->floor() <= b.cache->floor() &&
         common_length(a, b) == b.held();
}

size_t bytes_of(const KvCache& cache) {
  size_t bytes = cache.store().states().after() ? cache.plan()->state_bytes() : 0;
  for (const auto& run : cache.store().runs())
    bytes += run.slabs.empty() ? 0 : run.slabs.size() * run.slabs[0]->bytes();
  return bytes;
}

}  // namespace

int common_length(std::span<const uint32_t> a, std::span<const uint32_t> b) {
  return int(std::mismatch(a.begin(), a.end(), b.begin(), b.end()).first - a.begin());
}

int common_length(const Sequence& a, const Sequence& b) {
  int common = common_length(a.tokens, b.tokens);
  const auto [own, other] = std::ranges::mismatch(a.marks, b.marks);
  if (own != a.marks.end()) common = std::min(common, own->start);
  return other != b.marks.end() ? std::min(common, other->start) : common;
}

void PrefixCache::count(const Sequence& entry, int change) {
  const auto count_one = [&](const auto* memory) {
    const int holders = holders_[memory] += change;
    if (holders == 1 && change > 0) bytes_ += memory->bytes();
    if (holders > 0) return;
    bytes_ -= memory->bytes();
    holders_.erase(memory);
  };
  for (const auto& run : entry.cache->store().runs()) {
    for (const auto& slab : run.slabs) count_one(slab.get());
  }
  if (const ops::State* state = entry.cache->store().states().after()) count_one(state);
}

void PrefixCache::insert(const Sequence& sequence) {
  if (!sequence.held()) return;
  Sequence entry = sequence.fork(sequence.held());
  while (bytes_of(*entry.cache) > max_bytes_) entry.cache->rewind((entry.held() - 1) / cpu::kPage * cpu::kPage);
  entry.tokens.resize(entry.held());
  if (entry.tokens.empty()) return;
  for (const Sequence& known : entries_) {
    if (covers(known, entry)) return touch(&known);
  }
  entries_.remove_if([&](const Sequence& known) { return covers(entry, known) && (count(known, -1), true); });
  count(entries_.emplace_front(std::move(entry)), 1);
  while (bytes_ > max_bytes_ || entries_.size() > kMaxEntries) evict();
}

void PrefixCache::touch(const Sequence* entry) {
  const auto found =
      std::find_if(entries_.begin(), entries_.end(), [&](const Sequence& each) { return &each == entry; });
  if (found != entries_.end()) entries_.splice(entries_.begin(), entries_, found);
}

bool PrefixCache::evict() {
  if (entries_.empty()) return false;
  count(entries_.back(), -1);
  entries_.pop_back();
  return true;
}

}  // namespace mi::cache
