#include "grammar/banned_text.h"

#include <algorithm>
#include <bitset>

namespace mi::grammar {

BannedText::BannedText(std::shared_ptr<const Vocabulary> vocabulary, std::vector<std::string> strings)
    : vocabulary_(std::move(vocabulary)), harmless_(vocabulary_->size()) {
  std::sort(strings.begin(), strings.end());
  std::bitset<256> first_bytes;
  for (std::string& text : strings) {
    first_bytes.set(uint8_t(text[0]));
    if (strings_.empty() || !text.starts_with(strings_.back())) strings_.push_back(std::move(text));
  }
  for (const auto& [token, bytes] : vocabulary_->starting_with("")) {
    for (std::string_view rest = bytes; !rest.empty(); rest.remove_prefix(1)) {
      if (!first_bytes[uint8_t(rest[0])]) continue;
      const auto after = std::upper_bound(strings_.begin(), strings_.end(), rest);
      if (after != strings_.begin() && rest.starts_with(after[-1])) harmless_.remove(token);
    }
  }
}

std::span<const std::string> BannedText::starting_with(std::string_view start) const {
  const auto first = std::lower_bound(strings_.begin(), strings_.end(), start);
  return {first,
          std::partition_point(first, strings_.end(), [&](const auto& text) { return text.starts_with(start); })};
}

void BannedText::advance(std::string& tail, uint32_t token) const {
  tail += vocabulary_->bytes_of(token);
  while (!tail.empty() && starting_with(tail).empty()) tail.erase(0, 1);
}

void BannedText::narrow(std::string_view tail, TokenSet& tokens) const {
  tokens.intersect(harmless_.words());
  for (; !tail.empty(); tail.remove_prefix(1)) {
    for (const std::string_view text : starting_with(tail)) {
      for (const auto& [token, bytes] : vocabulary_->starting_with(text.substr(tail.size()))) tokens.remove(token);
    }
  }
}

}  // namespace mi::grammar
