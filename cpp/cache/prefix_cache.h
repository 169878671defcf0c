#pragma once

#include <list>
#include <unordered_map>

#include "cache/kv_cache.h"

namespace mi::cache {

int common_length(std::span<const uint32_t> a, std::span<const uint32_t> b);
// Tokens that stand in for different content differ.
int common_length(const Sequence& a, const Sequence& b);

// Sequences that are kept for their beginnings, under a cap in bytes. Memory that they share counts once.
class PrefixCache {
 public:
  explicit PrefixCache(size_t max_bytes) : max_bytes_(max_bytes) {}

  // Keeps a fork of what the sequence holds, or of as much as the cap allows, in place of any that it makes useless.
  void insert(const Sequence& sequence);
  // Most recently used first. `touch` takes one of these.
  const std::list<Sequence>& entries() const { return entries_; }
  void touch(const Sequence* entry);
  // Drops the least recently used. Returns false if there was none.
  bool evict();

  size_t bytes() const { return bytes_; }

 private:
  void count(const Sequence& entry, int change);

  size_t max_bytes_, bytes_ = 0;
  std::list<Sequence> entries_;
  std::unordered_map<const void*, int> holders_;
};

}  // namespace mi::cache
