#pragma once

#include "cache/page_files.h"
#include "cache/prefix_cache.h"
#include "engine/listener.h"
#include "engine/row.h"

namespace mi::engine {

struct PrefixOptions {
  bool shared = false;
  size_t max_bytes = 0;
  // Empty for no disk tier.
  std::string folder = "";
  size_t max_disk_bytes = 0;
};

// Saves a model's requests from computing what is already held: by the prefix cache, by one another, or on disk.
class Prefixes {
 public:
  // A sequence outside the prefix cache. If it is `computing`, it will hold all of its tokens before long.
  struct Other {
    const cache::Sequence* sequence;
    bool computing;
  };

  // Pages on disk are found only under the same `fingerprint`. `wake` is called from any thread when some have been
  // read.
  Prefixes(std::shared_ptr<const ops::KvPlan> plan, const PrefixOptions& options,
           std::shared_ptr<cache::PageFiles> files, Digest fingerprint, std::function<void()> wake);

  // Gives a row the longest prefix there is. Returns false if a longer one is on its way: then ask again.
  bool start(Row& row, const std::vector<Other>& others);
  // After each step that a row took part in.
  void record(Row& row);
  // As it ends.
  void keep(Row& row);
  // After its last `record`.
  void leave(Row& row);

  bool uses_disk() const { return in_transit_.use_count() > 1; }
  cache::PrefixCache& memory() { return memory_; }

 private:
  // Null unless the row's sequence can be shared.
  cache::Sequence* sequence_of(const Row& row) const;
  bool takes_from_memory(Row& row, const std::vector<Other>& others);
  cache::PageKey key_of(Row& row, int page) const;
  void fetch(Row& row);
  void take_fetched(Row& row);
  void offer_pages(Row& row, bool with_state);

  std::shared_ptr<const ops::KvPlan> plan_;
  bool shared_;
  cache::PrefixCache memory_;
  std::shared_ptr<cache::PageFiles> files_;
  Digest fingerprint_;
  std::function<void()> wake_;
  // Each task that reads or writes pages holds a copy.
  std::shared_ptr<Nothing> in_transit_ = std::make_shared<Nothing>();
};

}  // namespace mi::engine
