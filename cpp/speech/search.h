#pragma once

#include <random>

#include "speech/timestamp_rules.h"

namespace mi::speech {

struct SearchOptions {
  Vocabulary vocabulary;
  int max_tokens;
  float temperature = 0;
  // Beams at temperature 0, and otherwise independent samples.
  int width = 1;
  uint64_t seed = 0;
};

struct Hypothesis {
  // Without the end token, which `logprob` includes.
  std::vector<uint32_t> tokens;
  float logprob = 0;
};

// The search for one window's tokens. The device takes each step unaided; the host follows, perhaps a step behind, from
// a few numbers for each sequence.
//
// The sequences share one cache, to which every step appends a position for each. A mask tells each sequence which
// positions are its own, so nothing is copied when a beam forks.
class Search {
 public:
  // Each is [width]. `ends` holds the score that each of the sequences before the step would have if it ended there.
  struct Step {
    mx::array tokens, scores;
    std::optional<mx::array> parents = {}, ends = {};

    std::vector<mx::array> arrays() const;
  };

  Search(const ops::Backend& backend, SearchOptions options, int prompt_length, int vocab_size);

  // On the device. `logits` is [1, vocab] after the prompt, and [width, vocab] from then on.
  Step advance(const mx::array& logits);
  // For running the last step's tokens. A lone sequence needs none.
  const std::optional<mx::array>& mask() const { return mask_; }

  // On the host, once the step has been evaluated. Returns false if its numbers are not finite.
  bool record(const Step& step);
  bool done() const { return int(finished_.size()) >= options_.width || recorded_ == options_.max_tokens; }
  // The best by mean log-probability, once done.
  Hypothesis best() const;

 private:
  bool has_beams() const { return options_.width > 1 && options_.temperature == 0; }
  Step choose_beams(const mx::array& logprobs) const;
  Step draw(const mx::array& logprobs);
  bool record_beams(const Step& step);
  bool record_draws(const Step& step);

  ops::Backend backend_;
  SearchOptions options_;
  TimestampRules rules_;
  std::mt19937_64 random_;
  mx::array scores_;
  std::optional<mx::array> mask_;

  // A drawn sequence that has ended leaves a gap.
  std::vector<std::optional<Hypothesis>> running_;
  std::vector<Hypothesis> finished_;
  int recorded_ = 0;
};

}  // namespace mi::speech
