#pragma once

#include <optional>

#include "base/error.h"
#include "grammar/banned_text.h"

namespace mi::decode {

// Which tokens a reply may have. They are all in the vocabulary.
struct Rules {
  // It has a stop token only where this can end.
  std::optional<grammar::Grammar> grammar = {};
  // Runs of tokens that it never completes. None is empty.
  std::vector<std::vector<uint32_t>> banned = {};
  std::vector<uint32_t> stop_tokens = {};
  std::shared_ptr<const grammar::BannedText> banned_text = nullptr;

  bool constrain() const { return grammar || !banned.empty() || banned_text; }
  bool stops(uint32_t token) const;
};

// Follows one reply through the rules, which outlive it. A copy goes on by itself.
class Constraint {
 public:
  Constraint(const Rules& rules, std::span<const uint32_t> prompt, int vocab);

  // Takes one of the allowed tokens, other than a stop token. Throws INVALID_SCHEMA once tokens take far too long.
  void accept(uint32_t token);

  // For the next token. It may be empty.
  const grammar::TokenSet& allowed() const { return allowed_; }
  // The reply is whole, and nothing but a stop token may follow.
  bool exhausted() const { return exhausted_; }
  // A guess at the next tokens, from the text that the grammar forces.
  std::vector<uint32_t> forced(int most);

 private:
  void find_allowed();

  const Rules& rules_;
  const int vocab_;
  std::optional<grammar::Matcher> matcher_;
  // Of the text, as far as it may begin a banned string.
  std::string tail_;
  // As many of the last tokens as the longest banned run has.
  std::vector<uint32_t> recent_;
  size_t longest_ = 0;
  grammar::TokenSet allowed_;
  bool exhausted_ = false;
  double overtime_ = 0;
};

Error no_token_allowed();

}  // namespace mi::decode
