#pragma once

#include "engine/request.h"

namespace mi::engine {

// Runs a prompt once, as any other is run and cached, and then several forks of it. It reports nothing of the forks
// until its end, so if it loses its memory it simply starts again.
class Branching : public Request {
 public:
  void start(const Setting& setting) override;
  cache::KvCache& cache() override { return *prompt_.cache; }
  void forget() override;
  int ready_tokens() const override;
  std::vector<Share> shares(int count) override;
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override { return branched() ? count : count == left(); }
  Readback advance(int count, const std::optional<mx::array>& logits) override;

  cache::Sequence* sequence() override { return &prompt_; }
  int reusable() const override { return int(prompt_.tokens.size()) - 1; }
  bool is_kept() const override { return true; }
  std::span<const uint32_t> turn_ends() const override { return turn_ends_; }

 protected:
  struct Branch {
    cache::KvCache cache;
    // Those that have yet to run. Each gets logits.
    std::span<const uint32_t> tokens;
  };

  Branching(std::vector<uint32_t> prompt, std::vector<uint32_t> turn_ends)
      : prompt_{std::move(prompt), {}}, turn_ends_(std::move(turn_ends)) {}

  // Called before the prompt runs, each time that it has to.
  virtual void restart() = 0;
  // Takes the one row that follows the prompt, and later a row for each token of a step, branch by branch. No other
  // step runs until the result has been delivered. By then `branches_` must have tokens to run, or the request ends.
  virtual Readback use(const mx::array& logits) = 0;
  // More of the prompt has run.
  virtual void prefilled() {}

  // Starts again in float32 if it can, and fails otherwise.
  void handle_non_finite();
  bool branched() const { return !branches_.empty(); }
  const std::vector<uint32_t>& prompt() const { return prompt_.tokens; }
  const models::LanguageModel& model() const { return *setting_->model; }

  std::vector<Branch> branches_;

 private:
  int left() const { return int(prompt_.tokens.size()) - prompt_.cache->length(); }

  cache::Sequence prompt_;
  std::vector<uint32_t> turn_ends_;
  const Setting* setting_ = nullptr;
  bool waits_ = false;
};

}  // namespace mi::engine
