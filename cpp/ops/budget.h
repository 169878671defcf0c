#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "ops/backend.h"

namespace mi::ops {

// What a model holds only to save time, in the order in which it is given up.
enum class Spare { prefixes, sessions };

// One model's memory, within its own limit and within what all the models of the process may use.
class Budget {
 public:
  // Counts as used while it lives. Any thread may let go of it.
  using Charge = std::shared_ptr<void>;

  // Memory that is held but not charged, and that later charges will fill.
  struct Slack {
    virtual ~Slack() = default;
    virtual size_t idle_bytes() const = 0;
    // Gives all of it back.
    virtual void trim() = 0;
  };

  // A `limit` of 0 is none. The weights and the room for a step count as used throughout.
  static std::shared_ptr<Budget> open(const Backend& backend, size_t limit = 0, size_t weights = 0, size_t work = 0);
  ~Budget();

  // The most that a new model with this limit could hold, beside the weights of the others.
  static size_t ceiling(const Backend& backend, size_t limit);
  // Throws OUT_OF_MEMORY unless such a model could hold these bytes.
  static void require_room(const Backend& backend, size_t limit, size_t bytes);
  // Gives up some of any model's spare memory. Returns false if there was none.
  static bool release_any(const Budget* asker = nullptr);

  // Callable from any thread.
  size_t used() const { return fixed_ + *charged_; }
  size_t available() const;
  // Whether this many more bytes would pass the model's own limit, so that no other model can help.
  bool passes_limit(size_t bytes) const { return bytes > limit_ - std::min(limit_, used()); }

  // Gives up spare memory until `needed()` bytes are available, and returns whether they are. What is needed may fall
  // meanwhile, as memory stops being shared.
  bool make_room(const std::function<size_t()>& needed);
  // The same, or throws OUT_OF_MEMORY, which says that `what` needs the bytes.
  void require(const std::function<size_t()>& needed, const std::string& what);
  Charge charge(size_t bytes);

  void watch(std::weak_ptr<Slack> slack);
  size_t idle_bytes() const;
  // Returns false if there was no slack.
  bool trim();

  // Gives up one piece of the model's memory of that kind, if it has any.
  std::function<bool(Spare)> release;

 private:
  Budget(const Backend& backend, size_t limit, size_t weights, size_t work);

  Backend backend_;
  size_t limit_, fixed_, work_;
  std::vector<std::weak_ptr<Slack>> slack_;
  std::shared_ptr<std::atomic<size_t>> charged_ = std::make_shared<std::atomic<size_t>>(0);
};

}  // namespace mi::ops
