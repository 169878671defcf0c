#pragma once

#include "engine/branching.h"
#include "engine/listener.h"

namespace mi::engine {

struct ScoringSpec {
  // Neither this nor any continuation is empty.
  std::vector<uint32_t> prompt;
  std::vector<std::vector<uint32_t>> continuations;
  std::vector<uint32_t> turn_ends = {};
};

// The result is the log-probability of each continuation.
using ScoringListener = Listener<Nothing, std::vector<double>>;

class Scoring : public Branching {
 public:
  Scoring(ScoringSpec spec, std::shared_ptr<ScoringListener> listener);

  void start(const Setting& setting) override;
  size_t scratch_bytes() const override;
  void begin() override;
  bool decoding() const override { return false; }
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  void restart() override;
  Readback use(const mx::array& logits) override;
  // `owners` says which continuation each of the log-probabilities belongs to.
  void add(const mx::array& logprobs, const std::vector<size_t>& owners);

  const std::vector<std::vector<uint32_t>> continuations_;
  std::shared_ptr<ScoringListener> listener_;
  ops::Budget::Charge charge_;
  std::vector<double> sums_;
  // The continuation of each branch, and the first that has yet to get one.
  std::vector<size_t> open_;
  size_t next_ = 0;
};

}  // namespace mi::engine
