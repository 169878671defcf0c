#include "engine/generation.h"

#include <algorithm>
#include <cmath>

namespace mi::engine {
namespace {

// A wrong guess wastes the rest of its draft.
constexpr int kMaxDraft = 16;

}  // namespace

void complete_rules(GenerationSpec& spec, int vocab) {
  for (const auto& run : spec.rules.banned) require_in_vocabulary(run, vocab);
  if (!spec.rules.constrain()) return;
  for (const auto& [token, bias] : spec.sampler.filters.logit_bias) {
    if (std::isinf(bias)) spec.rules.banned.push_back({token});
  }
}

void PrefillClock::start(int prompt_length) {
  prompt_length_ = prompt_length;
  started_ = std::chrono::steady_clock::now();
}

void PrefillClock::begin(int cache_length) {
  if (!cached_) cached_ = std::min(cache_length, prompt_length_);
}

GenerationProgress PrefillClock::progress(int cache_length, std::optional<decode::Choice> choice) {
  prefilled_ = std::clamp(cache_length, prefilled_, prompt_length_);
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - started_).count();
  return {prefilled_, *cached_, std::move(choice), seconds};
}

Generation::Generation(GenerationSpec spec, std::shared_ptr<GenerationListener> listener)
    : spec_(std::move(spec)),
      listener_(std::move(listener)),
      sequence_{std::move(spec_.prompt), {}},
      prompt_length_(int(sequence_.tokens.size()) - spec_.resumed),
      length_(int(sequence_.tokens.size())),
      max_length_(length_ + spec_.max_tokens) {}

void Generation::start(const Setting& setting) {
  clock_.start(prompt_length_);
  setting_ = &setting;
  const int vocab = setting.model->shape().vocab_size;
  const std::span<const uint32_t> known(sequence_.tokens);
  require_in_vocabulary(known, vocab);
  complete_rules(spec_, vocab);
  if (spec_.rules.constrain()) {
    constraint_.emplace(spec_.rules, known.first(prompt_length_), vocab);
    for (const uint32_t token : known.subspan(prompt_length_)) constraint_->accept(token);
  }
  start_from_known(setting.plan);
  end_if_due(false);
  guess_ahead();
}

void Generation::start_from_known(std::shared_ptr<const ops::KvPlan> plan) {
  const std::span<const uint32_t> known(sequence_.tokens);
  length_ = int(known.size());
  sequence_.cache.emplace(std::move(plan));
  sampler_.emplace(setting_->model->backend(), spec_.sampler, known.first(prompt_length_),
                   known.subspan(prompt_length_), setting_->model->shape().vocab_size);
}

mx::array Generation::tokens(int count) const {
  const size_t first = sequence_.cache->length(), known = sequence_.tokens.size();
  if (first >= known) return *last_;
  std::vector<uint32_t> ids(sequence_.tokens.begin() + first,
                            sequence_.tokens.begin() + std::min(first + count, known));
  ids.insert(ids.end(), draft_.begin(), draft_.begin() + (count - ids.size()));
  return ops::array_of(ids);
}

decode::Draw Generation::draw(const mx::array& logits, int row) {
  const decode::Draw draw = sampler_->draw(ops::rows_of(logits, row, 1), constraint_ ? &*constraint_ : nullptr);
  last_ = draw.token();
  ++length_;
  return draw;
}

Readback Generation::advance(int, const std::optional<mx::array>& logits) {
  if (!logits) return {{}, [this] { listener_->progress(clock_.progress(cache().length(), std::nullopt)); }};
  // A step that was queued before the host saw the last token has no draft. The one after it can, if it waits.
  waits_ = !draft_.empty();
  draft_.resize(logits->shape(0) - 1);
  const decode::Draw first = draw(*logits, 0);
  return {first.arrays(),
          [this, first, logits = *logits, draft = std::exchange(draft_, {})] { accept(first, logits, draft); }};
}

void Generation::accept(const decode::Draw& first, const mx::array& logits, std::span<const uint32_t> draft) {
  waits_ = false;
  decode::Choice choice = first.read();
  for (size_t row = 0;; ++filled_) {
    if (!choice.finite)
      return setting_->can_widen(cache()) ? start_from_known(setting_->wide_plan) : abandon(non_finite_logits());
    const uint32_t token = choice.token;
    const bool guessed = row < draft.size() && token == draft[row], stops = spec_.rules.stops(token);
    if (!guessed && !draft.empty()) cache().rewind(int(sequence_.tokens.size()));
    sequence_.tokens.push_back(token);
    listener_->progress(clock_.progress(prompt_length_, std::move(choice)));
    if (constraint_ && !stops) constraint_->accept(token);
    end_if_due(stops);
    if (ended() || !guessed) break;
    const decode::Draw next = draw(logits, int(++row));
    mx::eval(next.arrays());
    choice = next.read();
  }
  guess_ahead();
}

void Generation::end_if_due(bool stopped) {
  const bool exhausted = !stopped && constraint_ && constraint_->exhausted();
  if (stopped || exhausted || int(sequence_.tokens.size()) == max_length_) {
    if (end()) listener_->done({exhausted, filled_});
  } else if (constraint_ && constraint_->allowed().empty()) {
    fail(decode::no_token_allowed());
  }
}

void Generation::guess_ahead() {
  // A recurrent state goes back to before a rejected draft. It catches up first, or each miss would repeat more.
  const bool behind = last_ && cache().plan()->is_recurrent() && left() > 1;
  if (constraint_ && spec_.fill && !ended() && !behind)
    draft_ = constraint_->forced(std::min(kMaxDraft, max_length_ - length_ - 1));
}

}  // namespace mi::engine
