#include "grammar/matcher.h"

#include <algorithm>
#include <string_view>

#include "base/math.h"

namespace mi::grammar {

TokenSet::TokenSet(int size) : words_(ceil_div(size, 32), ~0u) {
  if (size % 32) words_.back() >>= 32 - size % 32;
}

void TokenSet::intersect(std::span<const uint32_t> words) {
  for (size_t i = 0; i < words_.size(); ++i) words_[i] &= words[i];
}

bool TokenSet::empty() const {
  return std::none_of(words_.begin(), words_.end(), [](uint32_t word) { return word; });
}

bool Matcher::narrow(TokenSet& tokens) {
  int64_t count = xgrammar::GetBitmaskSize(tokens_.GetVocabSize());
  std::vector<uint32_t> words(count);
  DLTensor mask{words.data(), {kDLCPU, 0}, 1, xgrammar::GetBitmaskDLType(), &count, nullptr, 0};
  matcher_.FillNextTokenBitmask(&mask);
  tokens.intersect(words);
  const int end = tokens_.GetVocabSize() - 1;
  return words[end / 32] >> end % 32 & 1;
}

std::vector<uint32_t> Matcher::forced(int most) {
  const std::string text = matcher_.FindJumpForwardString();
  const auto& sorted = tokens_.GetSortedDecodedVocab();
  std::vector<uint32_t> tokens;
  for (std::string_view rest = text; !rest.empty() && int(tokens.size()) < most;) {
    size_t longest = 0;
    uint32_t token = 0;
    auto at = sorted.begin();
    for (size_t length = 1; length <= rest.size(); ++length) {
      const std::string_view start = rest.substr(0, length);
      at = std::partition_point(at, sorted.end(), [&](const auto& entry) { return entry.second < start; });
      if (at == sorted.end() || !at->second.starts_with(start)) break;
      if (at->second.size() == length) longest = length, token = at->first;
    }
    if (!longest) break;
    tokens.push_back(token);
    rest.remove_prefix(longest);
  }
  return tokens;
}

}  // namespace mi::grammar
