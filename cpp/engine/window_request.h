#pragma once

#include <algorithm>
#include <numeric>

#include "engine/transcriber.h"

namespace mi::engine {

struct WindowPrompt {
  std::shared_ptr<Window> window;
  // Not empty.
  std::vector<uint32_t> tokens;
};

// Runs a prompt through Whisper's decoder, and hands its logits from `first_wanted` on to `use`.
template <class Result>
class WindowRequest : public Request {
 public:
  using Reports = Listener<Nothing, Result>;

  void start(const Setting& setting) override {
    backend_ = &setting.model->backend();
    shape_ = setting.model->shape();
    require_in_vocabulary(prompt_.tokens, shape_.vocab_size);
    require(prompt_length() <= shape_.max_positions && first_wanted_ >= 0 && first_wanted_ < prompt_length());
    cache_.emplace(setting.plan);
  }

  cache::KvCache& cache() override { return *cache_; }
  int ready_tokens() const override { return prompt_length() - queued_; }
  bool decoding() const override { return false; }
  mx::array tokens(int count) const override {
    return ops::array_of(std::span(prompt_.tokens).subspan(queued_, count));
  }
  int logits_wanted(int count) const override { return std::clamp(queued_ + count - first_wanted_, 0, count); }
  bool cancelled() const override { return listener_->cancelled(); }

  void describe(models::Batch& batch) override {
    std::vector<uint32_t> positions(batch.segments.back().count);
    std::iota(positions.begin(), positions.end(), queued_);
    batch.sources.push_back({&memory(), std::move(positions)});
  }

  Readback advance(int count, const std::optional<mx::array>& logits) override {
    queued_ += count;
    return logits ? use(*logits, queued_ - logits->shape(0)) : Readback{{}, [] {}};
  }

 protected:
  WindowRequest(WindowPrompt prompt, int first_wanted, std::shared_ptr<Reports> listener)
      : prompt_(std::move(prompt)), first_wanted_(first_wanted), listener_(std::move(listener)) {}

  // The logits of some of the prompt's tokens, from the one at `first`.
  virtual Readback use(const mx::array& logits, int first) = 0;

  static void require(bool sound) {
    if (!sound)
      throw Error(Code::invalid_model,
                  "The tokenizer or generation_config.json does not fit these weights. Download the model again.");
  }

  void finish(Result result) {
    if (end()) listener_->done(std::move(result));
  }

  const std::vector<uint32_t>& prompt() const { return prompt_.tokens; }
  int prompt_length() const { return int(prompt_.tokens.size()); }
  bool prompt_queued() const { return queued_ == prompt_length(); }
  const ops::Memory& memory() const { return *prompt_.window->memory; }
  const ops::Backend& backend() const { return *backend_; }
  const models::ModelShape& shape() const { return shape_; }
  const ops::KvShape& kv() const { return shape_.cache.layers[0]; }

 private:
  void report(const Error& error) override { listener_->failed(error); }

  WindowPrompt prompt_;
  int first_wanted_, queued_ = 0;
  std::shared_ptr<Reports> listener_;
  const ops::Backend* backend_ = nullptr;
  models::ModelShape shape_{};
  std::optional<cache::KvCache> cache_;
};

}  // namespace mi::engine
