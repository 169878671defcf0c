#include "engine/branching.h"

namespace mi::engine {

void Branching::start(const Setting& setting) {
  setting_ = &setting;
  require_in_vocabulary(prompt(), model().shape().vocab_size);
  prompt_.cache.emplace(setting.plan);
  restart();
}

void Branching::forget() {
  cache().clear();
  branches_.clear();
  if (!ended()) restart();
}

void Branching::handle_non_finite() {
  if (!setting_->can_widen(cache())) return abandon(non_finite_logits());
  prompt_.cache.emplace(setting_->wide_plan);
  forget();
}

int Branching::ready_tokens() const {
  int count = left();
  for (const Branch& branch : branches_) count += int(branch.tokens.size());
  return waits_ ? 0 : count;
}

std::vector<Share> Branching::shares(int count) {
  if (!branched()) return Request::shares(count);
  std::vector<Share> shares;
  for (Branch& branch : branches_) {
    const int own = std::min(count, int(branch.tokens.size()));
    if (own) shares.push_back({&branch.cache, own});
    count -= own;
  }
  return shares;
}

mx::array Branching::tokens(int count) const {
  if (!branched()) return ops::array_of(std::span(prompt()).subspan(prompt_.cache->length(), count));
  std::vector<uint32_t> ids;
  for (const Branch& branch : branches_) {
    ids.insert(ids.end(), branch.tokens.begin(),
               branch.tokens.begin() + std::min(count - ids.size(), branch.tokens.size()));
  }
  return ops::array_of(ids);
}

Readback Branching::advance(int count, const std::optional<mx::array>& logits) {
  const bool in_prompt = !branched();
  Readback readback = logits ? use(*logits) : Readback{{}, [] {}};
  for (Branch& branch : branches_) {
    const int own = std::min(count, int(branch.tokens.size()));
    branch.tokens = branch.tokens.subspan(own);
    count -= own;
  }
  waits_ = true;
  return {std::move(readback.arrays), [this, in_prompt, deliver = std::move(readback.deliver)] {
            waits_ = false;
            if (in_prompt) prefilled();
            deliver();
          }};
}

}  // namespace mi::engine
