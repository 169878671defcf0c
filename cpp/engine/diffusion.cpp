#include "engine/diffusion.h"

namespace mi::engine {

Diffusion::Diffusion(GenerationSpec spec, decode::DenoiserOptions options, std::shared_ptr<GenerationListener> listener)
    : spec_(std::move(spec)),
      options_(options),
      listener_(std::move(listener)),
      sequence_{std::move(spec_.prompt), {}},
      prompt_length_(int(sequence_.tokens.size())) {}

void Diffusion::start(const Setting& setting) {
  clock_.start(prompt_length_);
  setting_ = &setting;
  require_in_vocabulary(sequence_.tokens, setting.model->shape().vocab_size);
  sequence_.cache.emplace(setting.plan);
  denoiser_.emplace(*setting.model, options_).restart();
}

mx::array Diffusion::tokens(int count) const {
  return ops::array_of(left() ? std::span(sequence_.tokens).subspan(sequence_.held(), count) : denoiser_->canvas());
}

void Diffusion::describe(models::Batch& batch) {
  if (cache().length() <= int(sequence_.tokens.size())) return;
  batch.segments.back().both_ways = true;
  batch.expected = denoiser_->expected();
}

Readback Diffusion::advance(int, const std::optional<mx::array>& logits) {
  if (!logits) return {{}, [this] { listener_->progress(clock_.progress(cache().length(), std::nullopt)); }};
  denoising_ = true;
  return {{}, [this, logits = *logits] { denoise(logits); }};
}

void Diffusion::denoise(const mx::array& logits) {
  denoising_ = false;
  cache().rewind(int(sequence_.tokens.size()));
  const decode::Denoiser::Outcome outcome = denoiser_->step(logits);
  if (outcome == decode::Denoiser::Outcome::going) return;
  if (outcome == decode::Denoiser::Outcome::not_finite) {
    if (!setting_->can_widen(cache())) return abandon(non_finite_logits());
    sequence_.cache.emplace(setting_->wide_plan);
    return;
  }
  for (const uint32_t token : denoiser_->best()) {
    sequence_.tokens.push_back(token);
    listener_->progress(clock_.progress(prompt_length_, decode::Choice{token, true, {}}));
    if (!spec_.rules.stops(token) && int(sequence_.tokens.size()) < prompt_length_ + spec_.max_tokens) continue;
    if (end()) listener_->done({false, 0});
    return;
  }
  denoiser_->restart();
}

}  // namespace mi::engine
