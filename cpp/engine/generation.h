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
};

struct GenerationProgress {
  // Tokens of the prompt that have run.
  int prefilled;
  // Absent until they all have. It may be a stop token, which is then the last.
  std::optional<decode::Choice> choice;
  // Since the request left the queue.
  double seconds;
};

using GenerationListener = Listener<GenerationProgress, Nothing>;

// Runs a prompt, and then feeds each drawn token back.
class Generation : public Request {
 public:
  Generation(GenerationSpec spec, std::shared_ptr<GenerationListener> listener)
      : spec_(std::move(spec)), listener_(std::move(listener)) {}

  void start(const models::LanguageModel& model) override;
  cache::KvCache& cache() override { return *cache_; }
  int ready_tokens() const override;
  bool decoding() const override { return prompt_left() == 0; }
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override { return count >= prompt_left(); }
  Readback advance(int count, const std::optional<mx::array>& logits) override;
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  int prompt_left() const { return int(spec_.prompt.size()) - prefilled_; }
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count(); }
  void accept(decode::Choice choice);

  GenerationSpec spec_;
  std::shared_ptr<GenerationListener> listener_;
  std::optional<cache::KvCache> cache_;
  std::optional<decode::Sampler> sampler_;
  // The last token drawn, which the host may not have seen yet.
  std::optional<mx::array> last_;
  int prefilled_ = 0, drawn_ = 0, accepted_ = 0;
  std::chrono::steady_clock::time_point started_;
};

}  // namespace mi::engine
