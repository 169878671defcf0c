#pragma once

// Beam search as transformers does it with early_stopping=False, and its diverse form (Vijayakumar et al., 2016).

#include "decode/sampler.h"

namespace mi::decode {

struct BeamOptions {
  // `groups` divides `width`.
  int width, groups = 1;
  // A finished beam's score is its log-probability over its length to this power.
  float length_penalty = 1;
  // Taken off a token for each beam of an earlier group that chose it in the same step.
  float diversity_penalty = 0;
  // A beam ends with the token that completes one of these. They need the vocabulary.
  std::vector<std::string> stop_strings = {};
  std::shared_ptr<const grammar::Vocabulary> vocabulary = nullptr;
};

struct Hypothesis {
  std::vector<Choice> choices;
  float score;
  // It reached the limit on tokens.
  bool cut;
};

class BeamSearch {
 public:
  // The filters act on log-probabilities, and nothing is sampled. All of it outlives the search.
  struct Setup {
    const ops::Backend& backend;
    const BeamOptions& options;
    const SamplerOptions& sampler;
    const Rules& rules;
    std::span<const uint32_t> prompt;
    int max_tokens, vocab;
  };

  // A beam that goes on. It is the one that had row `parent` of the last logits, and then `token`.
  struct Step {
    int parent;
    uint32_t token;
  };

  explicit BeamSearch(const Setup& setup);

  // Finds each beam's best next tokens on the device. The logits have one row at first, and then one for each Step.
  std::vector<mx::array> rank(const mx::array& logits) const;
  // Takes those arrays once they have been evaluated. Gives no steps at the end, and nothing if they were not finite.
  std::optional<std::vector<Step>> choose(const std::vector<mx::array>& ranked);
  // Best first. It is empty if every beam came to a point where no token was allowed.
  std::vector<Hypothesis> finished() const;

 private:
  // The choices of all the beams make a tree.
  struct Node {
    int parent;
    Choice choice;
  };
  struct Beam {
    int group, row, node;
    float logprob;
    std::shared_ptr<Constraint> constraint;
    // Enough of the end of its text to find a stop string.
    std::string text;
  };
  struct Ending {
    int node;
    float score;
    bool cut;
  };
  struct Candidate;

  std::vector<Choice> path_to(int node) const;
  std::vector<Candidate> candidates_of(int group, const std::vector<mx::array>& ranked,
                                       const std::vector<Beam>& chosen) const;
  void advance(int group, const std::vector<Candidate>& candidates, std::vector<Beam>& chosen);
  bool meets_stop_string(Beam& beam, uint32_t token) const;
  float score_of(float logprob) const;
  void keep(const Beam& beam, bool cut);

  const Setup setup_;
  const int group_size_, ranked_count_;
  int length_ = 0;
  std::vector<Node> nodes_;
  std::vector<Beam> beams_;
  // For each group, best first.
  std::vector<std::vector<Ending>> endings_;
};

}  // namespace mi::decode
