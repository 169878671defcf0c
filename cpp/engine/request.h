#pragma once

#include <functional>
#include <optional>
#include <span>

#include "base/error.h"
#include "cache/kv_cache.h"
#include "models/model.h"

namespace mi::engine {

// What a step leaves for the host: arrays to wait for, and what to do once they are there.
struct Readback {
  std::vector<mx::array> arrays;
  std::function<void()> deliver;
};

// One row of the batch. The runner calls `start` once, and then for each step the four from `tokens` to `advance`.
class Request {
 public:
  virtual ~Request() = default;

  virtual void start(const models::LanguageModel& model) = 0;
  virtual cache::KvCache& cache() = 0;
  virtual int ready_tokens() const = 0;
  virtual bool decoding() const = 0;

  // The next `count` ids, as uint32 [count].
  virtual mx::array tokens(int count) const = 0;
  // Adds whatever else the model must know of them. Their segment is the batch's last.
  virtual void describe(models::Batch&) {}
  // How many of the last of them need logits.
  virtual int logits_wanted(int count) const = 0;
  // They have been queued. `logits` is [wanted, vocab], or absent if none were.
  virtual Readback advance(int count, const std::optional<mx::array>& logits) = 0;

  virtual bool cancelled() const = 0;
  bool ended() const { return ended_; }

  void fail(const Error& error) {
    if (end()) report(error);
  }

 protected:
  virtual void report(const Error& error) = 0;
  // True the first time.
  bool end() { return !std::exchange(ended_, true); }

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
          "The model produced logits that are NaN or infinite. Its weights may be damaged, or too large for float16: "
          "download it again, or use another checkpoint."};
}

}  // namespace mi::engine
