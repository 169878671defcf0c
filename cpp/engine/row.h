#pragma once

#include <atomic>

#include "base/digest.h"
#include "draft/acceptance.h"
#include "engine/media_prompt.h"

namespace mi::engine {

// A request that has a place in the batch.
struct Row {
  // Pages on their way from disk. The I/O thread owns `pages` until it sets `done`.
  struct Fetch {
    int first, count;
    ops::Budget::Charge charge;
    std::vector<cache::SavedPage> pages = {};
    std::atomic<bool> done = false;
  };

  struct Drafting {
    draft::Acceptance acceptance;
    // The last that was made, whether or not it was verified, and how many tokens the sequence then had.
    draft::Draft draft = {};
    size_t made_at = 0;
    // The drafter's.
    std::shared_ptr<void> notes = nullptr;
  };

  std::shared_ptr<Request> request;
  // It has room for the tokens that it has, and takes part in steps. Until then, and again after a pause, it looks for
  // a prefix to start from.
  bool running = false;
  // It waits for memory, and so do all the rows behind it that are not running.
  bool starved = false;
  // It takes part in the next step.
  bool ready = false;
  // The tokens that it has room for in that step.
  int room = 0;

  // The lengths at which a cache that cannot be rewound far is yet to be kept.
  std::vector<int> snapshots = {};
  std::shared_ptr<Fetch> fetch = nullptr;
  bool missed_disk = false;
  // The names of its first pages, and how many of those have been offered to the disk.
  std::vector<Digest> page_names = {};
  int pages_offered = 0;
  std::optional<Drafting> drafting = {};
  std::optional<MediaPrompt> media = {};

  // The most tokens that its next step may take. A recurrent state can be kept only where a step ends.
  int step_limit() const {
    const cache::KvCache& cache = request->cache();
    int limit = std::min(request->ready_tokens(), room);
    if (media) limit = std::min(limit, media->ready_tokens(cache.length()));
    for (const int length : snapshots) {
      if (cache.plan()->is_recurrent() && length > cache.length()) limit = std::min(limit, length - cache.length());
    }
    return limit;
  }
};

}  // namespace mi::engine
