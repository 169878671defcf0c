#include "engine/scoring.h"

#include <cmath>

#include "ops/sampling.h"

namespace mi::engine {
namespace {

// Each takes a copy of the prompt's last page, or of all of it if the cache is contiguous.
constexpr size_t kMaxBranches = 8;

}  // namespace

Scoring::Scoring(ScoringSpec spec, std::shared_ptr<ScoringListener> listener)
    : Branching(std::move(spec.prompt), std::move(spec.turn_ends)),
      continuations_(std::move(spec.continuations)),
      listener_(std::move(listener)) {}

void Scoring::start(const Setting& setting) {
  for (const auto& tokens : continuations_) require_in_vocabulary(tokens, setting.model->shape().vocab_size);
  Branching::start(setting);
}

// The logits of one step.
size_t Scoring::scratch_bytes() const {
  size_t rows = 0;
  for (const auto& tokens : continuations_) rows += tokens.size() - 1;
  return sizeof(float) * model().shape().vocab_size * std::min<size_t>(rows, model().backend().max_step_tokens());
}

void Scoring::begin() { charge_ = cache().plan()->budget->charge(scratch_bytes()); }

void Scoring::restart() {
  charge_ = nullptr;
  sums_.assign(continuations_.size(), 0);
  open_.clear();
  next_ = 0;
}

Readback Scoring::use(const mx::array& logits) {
  std::vector<uint32_t> targets;
  std::vector<size_t> owners;
  for (size_t i = 0; !branched() && i < continuations_.size(); ++i) {
    targets.push_back(continuations_[i][0]);
    owners.push_back(i);
  }
  for (size_t i = 0; i < branches_.size(); ++i) {
    const auto inputs = branches_[i].tokens;
    const size_t count = std::min(inputs.size(), logits.shape(0) - targets.size());
    // A branch leaves out its continuation's last token, so each of its own is followed by another.
    targets.insert(targets.end(), inputs.data() + 1, inputs.data() + 1 + count);
    owners.insert(owners.end(), count, open_[i]);
  }
  const mx::array picks = mx::reshape(ops::array_of(targets), {logits.shape(0), -1});
  const mx::array normalisers = mx::expand_dims(ops::log_sum_exp(model().backend(), logits), 1);
  const mx::array logprobs = mx::contiguous(mx::take_along_axis(logits, picks, 1) - normalisers);
  return {{logprobs}, [this, logprobs, owners = std::move(owners)] { add(logprobs, owners); }};
}

void Scoring::add(const mx::array& logprobs, const std::vector<size_t>& owners) {
  for (size_t i = 0; i < owners.size(); ++i) {
    const float logprob = logprobs.data<float>()[i];
    if (!std::isfinite(logprob)) {
      handle_non_finite();
      // It starts again at once, and so keeps its room for logits.
      return ended() ? void() : begin();
    }
    sums_[owners[i]] += std::min(logprob, 0.0f);
  }
  // A step takes its tokens from the first branches.
  while (branched() && branches_.front().tokens.empty()) {
    branches_.erase(branches_.begin());
    open_.erase(open_.begin());
  }
  for (; next_ < continuations_.size() && branches_.size() < kMaxBranches; ++next_) {
    const std::span<const uint32_t> tokens(continuations_[next_]);
    if (tokens.size() == 1) continue;
    branches_.push_back({cache(), tokens.first(tokens.size() - 1)});
    open_.push_back(next_);
  }
  if (!branched() && end()) listener_->done(std::move(sums_));
}

}  // namespace mi::engine
