#pragma once

#include "base/error.h"
#include "grammar/matcher.h"

namespace mi::decode {

// Which tokens a reply may have. They are all in the vocabulary.
struct Rules {
  // It fits every one, and has a stop token only where they can all end.
  std::vector<grammar::Grammar> grammars = {};
  // Runs of tokens that it never completes. None is empty.
  std::vector<std::vector<uint32_t>> banned = {};
  std::vector<uint32_t> stop_tokens = {};

  bool constrain() const { return !grammars.empty() || !banned.empty(); }
  bool stops(uint32_t token) const;
};

// Follows one reply through the rules, which outlive it. A copy goes on by itself.
class Constraint {
 public:
  Constraint(const Rules& rules, std::span<const uint32_t> prompt, int vocab);

  // Takes one of the allowed tokens, other than a stop token.
  void accept(uint32_t token);

  // For the next token. It may be empty.
  const grammar::TokenSet& allowed() const { return allowed_; }
  // The reply is whole, and nothing but a stop token may follow.
  bool exhausted() const { return exhausted_; }
  // A guess at the next tokens, from the text that the first grammar forces.
  std::vector<uint32_t> forced(int most);

 private:
  void find_allowed();

  const Rules& rules_;
  const int vocab_;
  std::vector<grammar::Matcher> matchers_;
  // As many of the last tokens as the longest banned run has.
  std::vector<uint32_t> recent_;
  size_t longest_ = 0;
  grammar::TokenSet allowed_;
  bool exhausted_ = false;
};

Error no_token_allowed();

}  // namespace mi::decode
