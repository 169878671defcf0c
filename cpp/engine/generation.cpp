#include "engine/generation.h"

#include <algorithm>
#include <cmath>

namespace mi::engine {
namespace {

// Past this many tokens to run again, a reply catches up first, or each miss would repeat more.
constexpr int kMaxReplayed = 16;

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
  if (sampler_->is_greedy() ? setting.drafts_greedy : setting.drafts_sampled) counts_.emplace();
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
  for (size_t guess = 0; int(ids.size()) < count; ++guess) ids.push_back(draft_.guesses[guess].token);
  return ops::array_of(ids);
}

int Generation::draft_room() const {
  const bool can = counts_ && draft_.empty() && !waits_ && replayed_ <= kMaxReplayed;
  return can && sequence_.cache->plan() == setting_->plan ? max_length_ - length_ - 1 : 0;
}

void Generation::propose(draft::Draft draft) {
  draft_ = std::move(draft);
  forced_ = false;
}

void Generation::describe(models::Batch& batch) {
  ops::Segment& segment = batch.segments.back();
  const int known = int(sequence_.tokens.size()), end = segment.end();
  if (segment.position >= known || end <= known + draft_.trunk()) return;
  std::vector<uint8_t> seen(size_t(segment.count) * end);
  for (int place = segment.position; place < end; ++place) {
    uint8_t* own = &seen[size_t(place - segment.position) * end];
    std::fill_n(own, std::min(place + 1, known), 1);
    for (int guess = place - known; guess >= 0; guess = draft_.guesses[guess].parent) own[known + guess] = 1;
    segment.depths.push_back(place < known ? place : known - 1 + draft_.depth_of(place - known));
  }
  segment.mask = mx::array(seen.begin(), {segment.count, end}, mx::bool_);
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
  replayed_ = 0;
  draft_.guesses.resize(logits->shape(0) - 1);
  std::vector draws{draw(*logits, 0)};
  if (const int guesses = constraint_ ? 0 : draft_.trunk())
    std::ranges::move(sampler_->foresee(ops::rows_of(*logits, 1, guesses)), std::back_inserter(draws));
  std::vector<mx::array> arrays;
  for (const decode::Draw& each : draws) arrays.insert(arrays.end(), each.arrays().begin(), each.arrays().end());
  return {std::move(arrays), [this, draws = std::move(draws), logits = *logits, draft = std::exchange(draft_, {})] {
            accept(draws, logits, draft);
          }};
}

decode::Choice Generation::choice_at(int row, std::span<const decode::Draw> draws, const mx::array& logits) {
  if (row >= int(draws.size())) {
    const decode::Draw next = draw(logits, row);
    mx::eval(next.arrays());
    return next.read();
  }
  sampler_->skip();
  last_ = draws[row].token();
  ++length_;
  return draws[row].read();
}

void Generation::accept(std::span<const decode::Draw> draws, const mx::array& logits, const draft::Draft& draft) {
  waits_ = false;
  if (counts_ && !forced_) counts_->drafted += draft.size();
  decode::Choice choice = draws[0].read();
  // Until the draws leave the trunk, the cache holds their tokens.
  bool on_trunk = !draft.empty();
  for (int guess = -1;; filled_ += forced_) {
    if (!choice.finite)
      return setting_->can_widen(cache()) ? start_from_known(setting_->wide_plan) : abandon(non_finite_logits());
    const uint32_t token = choice.token;
    const bool stops = spec_.rules.stops(token);
    guess = draft.child(guess, token);
    if ((guess < 0 || guess >= draft.trunk()) && std::exchange(on_trunk, false))
      cache().take_back(int(sequence_.tokens.size()));
    sequence_.tokens.push_back(token);
    if (counts_ && !forced_) counts_->accepted += guess >= 0;
    GenerationProgress progress = clock_.progress(prompt_length_, std::move(choice));
    progress.drafts = counts_;
    listener_->progress(std::move(progress));
    if (constraint_ && !stops) constraint_->accept(token);
    end_if_due(stops);
    if (ended() || guess < 0) break;
    choice = choice_at(guess + 1, draws, logits);
  }
  if (!draft.empty() && cache().length()) replayed_ = left() - 1;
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
  if (!constraint_ || !spec_.fill || ended() || (last_ && cache().plan()->is_recurrent() && left() > 1)) return;
  draft_ = draft::Draft::chain(constraint_->forced(std::min(draft::kMaxDepth, max_length_ - length_ - 1)));
  forced_ = true;
}

}  // namespace mi::engine
