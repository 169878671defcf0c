#include "engine/generation.h"

#include <algorithm>

namespace mi::engine {

Generation::Generation(GenerationSpec spec, std::shared_ptr<GenerationListener> listener)
    : spec_(std::move(spec)),
      listener_(std::move(listener)),
      sequence_{std::move(spec_.prompt), {}},
      prompt_length_(int(sequence_.tokens.size()) - spec_.resumed),
      length_(int(sequence_.tokens.size())),
      max_length_(length_ + spec_.max_tokens) {}

void Generation::start(const Setting& setting) {
  started_ = std::chrono::steady_clock::now();
  setting_ = &setting;
  require_in_vocabulary(sequence_.tokens, setting.model->shape().vocab_size);
  start_from_known(setting.plan);
}

void Generation::start_from_known(std::shared_ptr<const ops::KvPlan> plan) {
  const std::span<const uint32_t> known(sequence_.tokens);
  length_ = int(known.size());
  sequence_.cache.emplace(std::move(plan));
  sampler_.emplace(setting_->model->backend(), spec_.sampler, known.first(prompt_length_),
                   known.subspan(prompt_length_), setting_->model->shape().vocab_size);
}

void Generation::begin() {
  if (!cached_) cached_ = std::min(cache().length(), prompt_length_);
}

mx::array Generation::tokens(int count) const {
  const size_t first = sequence_.cache->length();
  return first < sequence_.tokens.size() ? ops::array_of(std::span(sequence_.tokens).subspan(first, count)) : *last_;
}

Readback Generation::advance(int, const std::optional<mx::array>& logits) {
  prefilled_ = std::clamp(cache().length(), prefilled_, prompt_length_);
  if (!logits) return {{}, [this] { report_progress(std::nullopt); }};
  const decode::Draw draw = sampler_->draw(*logits);
  last_ = draw.token();
  ++length_;
  return {draw.arrays(), [this, draw, plan = cache().plan().get()] {
            // A step that was queued behind one that had to be widened is void.
            if (plan == cache().plan().get()) accept(draw.read());
          }};
}

void Generation::report_progress(std::optional<decode::Choice> choice) {
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
  listener_->progress({prefilled_, *cached_, std::move(choice), seconds});
}

void Generation::accept(decode::Choice choice) {
  if (!choice.finite)
    return setting_->can_widen(cache()) ? start_from_known(setting_->wide_plan) : abandon(non_finite_logits());
  const bool stop =
      std::find(spec_.stop_tokens.begin(), spec_.stop_tokens.end(), choice.token) != spec_.stop_tokens.end();
  sequence_.tokens.push_back(choice.token);
  report_progress(std::move(choice));
  if ((stop || int(sequence_.tokens.size()) == max_length_) && end()) listener_->done({});
}

}  // namespace mi::engine
