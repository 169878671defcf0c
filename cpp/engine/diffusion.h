#pragma once

#include "decode/denoiser.h"
#include "engine/generation.h"

namespace mi::engine {

// Runs a prompt, and then writes a block at a time. Each step of a block's canvas is taken out of the cache again, and
// the block that it settles on runs as more of the prompt. Of the spec's rules, only the stop tokens apply.
class Diffusion : public Request {
 public:
  Diffusion(GenerationSpec spec, decode::DenoiserOptions options, std::shared_ptr<GenerationListener> listener);

  void start(const Setting& setting) override;
  void begin() override { clock_.begin(cache().length()); }
  cache::KvCache& cache() override { return *sequence_.cache; }
  int ready_tokens() const override { return denoising_ ? 0 : left() ? left() : int(denoiser_->canvas().size()); }
  bool decoding() const override { return !left(); }
  bool runs_alone() const override { return decoding(); }
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override { return left() ? 0 : count; }
  void describe(models::Batch& batch) override;
  Readback advance(int count, const std::optional<mx::array>& logits) override;

  cache::Sequence* sequence() override { return &sequence_; }
  int reusable() const override { return int(sequence_.tokens.size()); }
  bool is_kept() const override { return true; }
  std::span<const uint32_t> turn_ends() const override { return spec_.turn_ends; }
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  int left() const { return int(sequence_.tokens.size()) - sequence_.held(); }
  void denoise(const mx::array& logits);

  GenerationSpec spec_;
  decode::DenoiserOptions options_;
  std::shared_ptr<GenerationListener> listener_;
  const Setting* setting_ = nullptr;
  cache::Sequence sequence_;
  int prompt_length_;
  std::optional<decode::Denoiser> denoiser_;
  // A step of the canvas has yet to be read.
  bool denoising_ = false;
  PrefillClock clock_;
};

}  // namespace mi::engine
