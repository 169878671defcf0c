#pragma once

#include <chrono>

#include "decode/sampler.h"
#include "engine/listener.h"
#include "engine/request.h"

namespace mi::engine {

struct GenerationSpec {
  // Not empty.
  std::vector<uint32_t> prompt;
  int max_tokens;
  decode::Rules rules = {};
  decode::SamplerOptions sampler = {};
  // How many of the last tokens of `prompt` an earlier run of this call drew.
  int resumed = 0;
  std::vector<uint32_t> turn_ends = {};
  // Whether text that a grammar forces runs ahead.
  bool fill = true;
};

// Checks the banned tokens. If there is a constraint, it also has to know of those that the logit bias bans.
void complete_rules(GenerationSpec& spec, int vocab);

struct DraftCounts {
  // Guesses that were verified, and those of them that were right.
  int drafted = 0, accepted = 0;
};

struct GenerationProgress {
  // Tokens of the prompt that are done, and those of them that did not have to run.
  int prefilled, cached;
  // Absent until they all have. It may be a stop token, which is then the last.
  std::optional<decode::Choice> choice;
  // Since the request left the queue.
  double seconds;
  // So far, if it gets drafts.
  std::optional<DraftCounts> drafts = {};
};

// Makes a request's reports, which do not go back when it is computed again.
class PrefillClock {
 public:
  void start(int prompt_length);
  void begin(int cache_length);
  GenerationProgress progress(int cache_length, std::optional<decode::Choice> choice);

 private:
  int prompt_length_ = 0, prefilled_ = 0;
  std::optional<int> cached_;
  std::chrono::steady_clock::time_point started_;
};

struct GenerationEnd {
  // The grammar lets nothing more follow, so there was no stop token.
  bool exhausted;
  // Tokens that needed no step of their own.
  int filled;
};

using GenerationListener = Listener<GenerationProgress, GenerationEnd>;

// Runs a prompt, and then feeds each drawn token back.
//
// A draft, of forced text or of a drafter's guesses, runs in the same step as the token before it. Every token is still
// drawn from its own logits, and the draft counts only as far as the draws agree with it. For a guess that is one
// token, this is the rule of accepting or resampling: it stands with its own probability, and otherwise the draw is
// from the rest. So a draft changes no token, for any seed.
class Generation : public Request {
 public:
  Generation(GenerationSpec spec, std::shared_ptr<GenerationListener> listener);

  void start(const Setting& setting) override;
  void begin() override { clock_.begin(cache().length()); }
  cache::KvCache& cache() override { return *sequence_.cache; }
  int ready_tokens() const override { return length_ < max_length_ && !waits_ ? left() + draft_.size() : 0; }
  bool decoding() const override { return last_ && left() <= 1 + replayed_; }
  int draft_room() const override;
  void propose(draft::Draft draft) override;
  mx::array tokens(int count) const override;
  int logits_wanted(int count) const override { return std::max(0, count + 1 - left()); }
  void describe(models::Batch& batch) override;
  Readback advance(int count, const std::optional<mx::array>& logits) override;

  cache::Sequence* sequence() override { return &sequence_; }
  int reusable() const override { return int(sequence_.tokens.size()) - 1; }
  bool is_kept() const override { return true; }
  std::span<const uint32_t> turn_ends() const override { return spec_.turn_ends; }
  bool cancelled() const override { return listener_->cancelled(); }

 private:
  void report(const Error& error) override { listener_->failed(error); }
  int left() const { return length_ - sequence_.cache->length(); }
  // With an empty cache, and forgetting any token that the host has not accepted.
  void start_from_known(std::shared_ptr<const ops::KvPlan> plan);
  decode::Draw draw(const mx::array& logits, int row);
  // `draws` are those of the first rows. The rows after the first follow the guesses of the draft.
  void accept(std::span<const decode::Draw> draws, const mx::array& logits, const draft::Draft& draft);
  decode::Choice choice_at(int row, std::span<const decode::Draw> draws, const mx::array& logits);
  // Ends the request if no token can follow.
  void end_if_due(bool stopped);
  void guess_ahead();

  GenerationSpec spec_;
  std::shared_ptr<GenerationListener> listener_;
  const Setting* setting_ = nullptr;
  // The prompt, and the tokens that the host has seen.
  cache::Sequence sequence_;
  // `length_` also counts a last token that only the device has.
  int prompt_length_, length_, max_length_, filled_ = 0;
  std::optional<decode::Sampler> sampler_;
  std::optional<decode::Constraint> constraint_;
  std::optional<mx::array> last_;
  // A guess at the tokens after those of `sequence_`.
  draft::Draft draft_;
  // It is text that the grammar forces.
  bool forced_ = false;
  std::optional<DraftCounts> counts_;
  // Tokens that were right in the last draft, but have to run again: off its trunk, or for a recurrent state.
  int replayed_ = 0;
  // The next step depends on what the host makes of the last.
  bool waits_ = false;
  PrefillClock clock_;
};

}  // namespace mi::engine
