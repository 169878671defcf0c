#pragma once

#include <mutex>
#include <set>

#include "base/digest.h"
#include "cache/kv_cache.h"

namespace mi::cache {

// A page is named by the model and by every token, picture and sound up to its end.
struct PageKey {
  Digest name;
  std::vector<uint32_t> tokens;
};

// The prefix cache's disk tier: a folder with a file for each whole page, which several processes may share. Nothing in
// it is needed, so every fault is a miss. `read`, `write` and `touch` block, and belong to one thread.
class PageFiles {
 public:
  // Makes the folder. Throws IO_FAILED if it cannot be written.
  PageFiles(std::string folder, size_t max_bytes);

  // Whether the page is worth writing: true once, unless its file is later found to be missing. From any thread.
  bool claim(const Digest& name);
  void forget(const Digest& name);

  // `max_bytes` bounds the size of a page.
  std::optional<SavedPage> read(const PageKey& key, size_t max_bytes);
  void write(const PageKey& key, const SavedPage& page, int index);
  // Marks a sequence's pages as used. Later ones are useless without earlier ones, so they are to go first.
  void touch(const std::vector<Digest>& names);

 private:
  std::string path_of(const Digest& name) const;
  bool touch(const Digest& name, int index) const;
  void make_room(size_t bytes);

  std::string folder_;
  size_t max_bytes_;
  // What may be written before the folder is measured again.
  size_t allowance_ = 0;
  std::mutex mutex_;
  std::set<Digest> known_;
};

}  // namespace mi::cache
