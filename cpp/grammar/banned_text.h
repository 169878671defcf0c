#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "grammar/matcher.h"

namespace mi::grammar {

// Strings that a reply never holds, however it is split into tokens. As a grammar, each of their bytes would cost a
// pass over the vocabulary.
class BannedText {
 public:
  // No string is empty.
  BannedText(std::shared_ptr<const Vocabulary> vocabulary, std::vector<std::string> strings);

  // `tail` is the longest end of the reply that begins a banned string. It starts empty.
  void advance(std::string& tail, uint32_t token) const;
  // Takes out the tokens that would complete one.
  void narrow(std::string_view tail, TokenSet& tokens) const;

 private:
  std::span<const std::string> starting_with(std::string_view start) const;

  std::shared_ptr<const Vocabulary> vocabulary_;
  // In order. None begins with another.
  std::vector<std::string> strings_;
  // The tokens that hold none of them whole.
  TokenSet harmless_;
};

}  // namespace mi::grammar
