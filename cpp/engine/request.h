#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/error.h"
#include "cache/kv_cache.h"
#include "draft/draft.h"
#include "media/item.h"
#include "models/model.h"

namespace mi::engine {

// What a step leaves for the host: arrays to wait for, and what to do once they are there.
struct Readback {
  std::vector<mx::array> arrays;
  std::function<void()> deliver;
};

// What a request needs of its runner, which outlives it.
struct Setting {
  const models::LanguageModel* model;
  // The second is for a sequence whose numbers have left float16's range. It may be null.
  std::shared_ptr<const ops::KvPlan> plan, wide_plan;
  // Whether replies get drafts if they are greedy, and if they are not.
  bool drafts_greedy = false, drafts_sampled = false;

  bool can_widen(const cache::KvCache& cache) const { return wide_plan && cache.plan() != wide_plan; }
};

// The next `count` tokens of a step go into `cache`.
struct Share {
  cache::KvCache* cache;
  int count;
};

// One row of the batch. The runner calls `start` once, and then for each step the five from `tokens` to `advance`.
class Request {
 public:
  virtual ~Request() = default;

  virtual void start(const Setting& setting) = 0;
  // What `begin` will take beside its cache, until it is paused or ends.
  virtual size_t scratch_bytes() const { return 0; }
  // Before its first step, and again after each pause.
  virtual void begin() {}
  virtual cache::KvCache& cache() = 0;
  // Empties it, and any others that the request has.
  virtual void forget() { cache().clear(); }
  virtual int ready_tokens() const = 0;
  virtual bool decoding() const = 0;
  // Its next tokens need a step of their own.
  virtual bool runs_alone() const { return false; }
  // How deep a draft it could verify in its next step, and the giving of one, once every step has been delivered.
  virtual int draft_room() const { return 0; }
  virtual void propose(draft::Draft) {}

  // The next `count` ids, as uint32 [count].
  virtual mx::array tokens(int count) const = 0;
  // How many of the last of them need logits.
  virtual int logits_wanted(int count) const = 0;
  // Where they go, in order.
  virtual std::vector<Share> shares(int count) { return {{&cache(), count}}; }
  // The cache now counts them. Adds whatever else the model must know of them: their segment is the batch's last.
  virtual void describe(models::Batch&) {}
  // They have been queued, and every earlier step has been delivered. `logits` is [wanted, vocab], or absent if none
  // were.
  virtual Readback advance(int count, const std::optional<mx::array>& logits) = 0;

  // If its cache follows from its tokens alone. Until a step, the runner may then clear that cache, or fill it with up
  // to `reusable` tokens from elsewhere.
  virtual cache::Sequence* sequence() { return nullptr; }
  virtual int reusable() const { return 0; }
  // Whether it goes into the prefix cache, and the tokens that close its messages.
  virtual bool is_kept() const { return false; }
  virtual std::span<const uint32_t> turn_ends() const { return {}; }

  virtual bool cancelled() const = 0;
  bool ended() const { return ended_; }

  void fail(const Error& error) {
    if (end()) report(error);
  }

  // Fails it after `start`, and discards a cache that cannot be trusted.
  void abandon(const Error& error) {
    if (!ended_) cache().clear();
    fail(error);
  }

  // Null for the model as it is.
  std::shared_ptr<const weights::Adapter> adapter;
  // In its prompt, in order. It must then have a `sequence`.
  std::vector<std::shared_ptr<const media::Item>> media;
  // Called just before the end is reported.
  std::function<void()> on_end;

 protected:
  virtual void report(const Error& error) = 0;
  // True the first time.
  bool end() {
    if (std::exchange(ended_, true)) return false;
    if (on_end) on_end();
    return true;
  }

 private:
  bool ended_ = false;
};

// An id out of range would read outside the embedding table.
inline void require_in_vocabulary(std::span<const uint32_t> ids, int vocab) {
  for (const uint32_t id : ids) {
    if (id < uint32_t(vocab)) continue;
    throw Error(Code::invalid_argument, "The token id ", id, " is outside the model's vocabulary of ", vocab,
                ". Use ids from this model's tokenizer.");
  }
}

inline Error non_finite_logits() {
  return {Code::non_finite,
          "The model produced logits that are NaN or infinite. Its weights may be damaged, "
          "so download it again, or use another checkpoint. MLX_INFERENCE_DEBUG=layers shows where they arise."};
}

}  // namespace mi::engine
