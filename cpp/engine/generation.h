#pragma once

#include <chrono>

#include "decode/sampler.h"
#include "engine/listener.h"
#include "engine/request.h"

namespace mi::engine {

struct GenerationSpec {
  // Not empty.
  std::vector<uint32_t> prompt;
  // At least 1.
  int max_tokens;
  std::vector<uint32_t> stop_tokens = {};
  decode::SamplerOptions sampler = {};
  // How many of the last tokens of `prompt` an earlier run of this call drew.
  int resumed = 0;
  std::vector<uint32_t> turn_ends = {};
};

struct GenerationProgress {
  // Tokens of the prompt that are done, and those of them that did not have to run.
  int prefilled, cached;
  // Absent until they all have. It may be a stop token, which is then the last.
  std::optional<decode::Choice> choice;
  // Since the request left the queue.
  double seconds;
};

using GenerationListener = Listener<GenerationProgress, Nothing>;

// Runs a prompt, and then feeds each drawn token back.
class Generation : public Request {
 public:
  Generation(GenerationSpec spec, std::shared_ptr<GenerationListener> listener);

  void start(const Setting& setting) override;
  void begin() override;
  cache::KvCache& cache() override { return *sequence_.cache; }
  int ready_tokens() const override { return length_ < max_length_ ? left() : 0; }
  bool decoding() const override { return last_ && left() == 1; }
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override { return count == left(); }
  Readback advance(int count, const std::optional<mx::array>& logits) override;

  cache::Sequence* sequence() override { return &sequence_; }
  int reusable() const override { return int(sequence_.tokens.size()) - 1; }
  bool is_kept() const override { return true; }
  std::span<const uint32_t> turn_ends() const override { return spec_.turn_ends; }
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  int left() const { return length_ - sequence_.cache->length(); }
  // With an empty cache, and forgetting any token that the host has not accepted.
  void start_from_known(std::shared_ptr<const ops::KvPlan> plan);
  void report_progress(std::optional<decode::Choice> choice);
  void accept(decode::Choice choice);

  GenerationSpec spec_;
  std::shared_ptr<GenerationListener> listener_;
  const Setting* setting_ = nullptr;
  // The prompt, and the tokens that the host has seen.
  cache::Sequence sequence_;
  // `length_` also counts a last token that only the device has.
  int prompt_length_, length_, max_length_, prefilled_ = 0;
  std::optional<int> cached_;
  std::optional<decode::Sampler> sampler_;
  std::optional<mx::array> last_;
  std::chrono::steady_clock::time_point started_;
};

}  // namespace mi::engine
