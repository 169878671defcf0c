#pragma once

#include <xgrammar/matcher.h>

#include <vector>

#include "grammar/grammar.h"

namespace mi::grammar {

// One bit for each token, the first in the low bit of the first word.
class TokenSet {
 public:
  // All of the first `size`.
  explicit TokenSet(int size);

  bool has(uint32_t token) const { return words_[token / 32] >> token % 32 & 1; }
  void add(uint32_t token) { words_[token / 32] |= 1u << token % 32; }
  void remove(uint32_t token) { words_[token / 32] &= ~(1u << token % 32); }
  void intersect(std::span<const uint32_t> words);
  bool empty() const;
  std::span<const uint32_t> words() const { return words_; }

 private:
  std::vector<uint32_t> words_;
};

// How far a text has come through a grammar. A copy goes on by itself.
class Matcher {
 public:
  explicit Matcher(const Grammar& grammar) : tokens_(grammar.GetTokenizerInfo()), matcher_(grammar) {}
  Matcher(const Matcher& other) : tokens_(other.tokens_), matcher_(other.matcher_.Fork()) {}

  // False, and nothing changes, if the grammar does not allow it.
  bool accept(uint32_t token) { return matcher_.AcceptToken(int32_t(token)); }
  // Takes out the tokens that may not come next. Returns whether the text may end here.
  bool narrow(TokenSet& tokens);
  // The text that must come next, cut into the longest tokens, up to `most` of them.
  std::vector<uint32_t> forced(int most);

 private:
  xgrammar::TokenizerInfo tokens_;
  xgrammar::GrammarMatcher matcher_;
};

}  // namespace mi::grammar
