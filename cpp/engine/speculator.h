#pragma once

#include "draft/gate.h"
#include "draft/plan.h"
#include "engine/row.h"

namespace mi::engine {

// Gives a runner's replies their drafts: as many guesses as the gate finds worth their time.
class Speculator {
 public:
  using Rows = std::span<const std::shared_ptr<Row>>;

  Speculator(std::unique_ptr<draft::Drafter> drafter, const draft::DraftSpec& spec);

  // Whether the next step is likely to have drafts. They need every earlier step to have been read.
  bool is_due(Rows rows);
  // Returns whether any row got one.
  bool propose(Rows rows);
  // What a step took. `decoding` if all its sequences were.
  void record(int sequences, int tokens, double seconds, bool decoding);
  bool release() { return drafter_->release(); }

 private:
  // The sequences of the next step.
  struct Round {
    std::vector<draft::Prospect> prospects;
    // Those that take a draft, with their places among all.
    std::vector<draft::Subject> subjects;
    std::vector<std::pair<Row*, size_t>> takers;
    draft::Costs* costs = nullptr;
    // The most of any subject, and the drafter's lag over all.
    int depth = 0, room = 0, lag = 0;
  };

  // Judges the last drafts. It has no subjects if the next step can take none.
  Round gather(Rows rows);
  void add(Round& round, Row& row);
  bool pays(const Round& round) const;
  bool can_probe(const Round& round) const;
  bool catch_up(const Round& round);
  // Returns what that cost.
  double make_drafts(const Round& round);
  bool hand_over(const Round& round, const draft::Verdict& verdict) const;
  draft::Verdict judge(const Round& round, double spent) const;
  draft::Costs& costs_of(int sequences) { return costs_.try_emplace(sequences, sequences, pace_).first->second; }

  const std::unique_ptr<draft::Drafter> drafter_;
  const int fixed_depth_;
  const bool tree_;
  // Over all replies. Each starts from it.
  draft::Acceptance acceptance_;
  draft::Pace pace_;
  // By the number of sequences.
  std::map<int, draft::Costs> costs_;
  int last_sequences_ = 0;
  // What may be spent on guesses that are not expected to pay, to learn whether that still holds.
  double allowance_ = 0;
};

}  // namespace mi::engine
