#pragma once

// What rank 0 tells the others of a step, as words: what has been done to the caches since the last, and the batch.

#include <unordered_map>

#include "cache/kv_cache.h"
#include "models/model.h"

namespace mi::cluster {

using Words = std::vector<uint32_t>;

constexpr size_t kMaxPlanWords = 1 << 24;

// The batch's segments are the last that the journal's caches were extended by.
Words write_plan(const Words& journal, const models::Batch& batch, bool with_tokens);

// This rank's part of each cache that rank 0 has.
class Mirror {
 public:
  Mirror(std::shared_ptr<const ops::KvPlan> plan, int vocab);

  // Brings the caches up to date, and gives the batch. Throws CLUSTER_FAILED if the words are no plan.
  models::Batch read_plan(std::span<const uint32_t> words);

 private:
  void replay(std::span<const uint32_t> entry, std::vector<std::pair<uint32_t, ops::Segment>>& extended);

  std::shared_ptr<const ops::KvPlan> plan_, wide_plan_;
  int vocab_;
  std::unordered_map<uint32_t, cache::KvCache> caches_;
};

}  // namespace mi::cluster
