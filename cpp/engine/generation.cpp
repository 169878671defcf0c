#include "engine/generation.h"

#include <algorithm>

namespace mi::engine {

void Generation::start(const models::LanguageModel& model) {
  started_ = std::chrono::steady_clock::now();
  require_in_vocabulary(spec_.prompt, model.shape().vocab_size);
  cache_.emplace(model.backend(), model.shape().kv);
  sampler_.emplace(model.backend(), spec_.sampler, spec_.prompt, model.shape().vocab_size);
}

int Generation::ready_tokens() const { return decoding() ? drawn_ < spec_.max_tokens : prompt_left(); }

mx::array Generation::tokens(int count) const {
  return decoding() ? *last_ : ops::array_of(std::span(spec_.prompt).subspan(prefilled_, count));
}

Readback Generation::advance(int count, const std::optional<mx::array>& logits) {
  if (!decoding()) prefilled_ += count;
  if (!logits)
    return {{}, [this, prefilled = prefilled_] { listener_->progress({prefilled, std::nullopt, seconds()}); }};
  const decode::Draw draw = sampler_->draw(*logits);
  last_ = draw.token();
  ++drawn_;
  return {draw.arrays(), [this, draw] { accept(draw.read()); }};
}

void Generation::accept(decode::Choice choice) {
  if (!choice.finite) return fail(non_finite_logits());
  const bool stop =
      std::find(spec_.stop_tokens.begin(), spec_.stop_tokens.end(), choice.token) != spec_.stop_tokens.end();
  listener_->progress({prefilled_, std::move(choice), seconds()});
  if ((stop || ++accepted_ == spec_.max_tokens) && end()) listener_->done({});
}

}  // namespace mi::engine
