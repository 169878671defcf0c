#include "decode/constraint.h"

#include <algorithm>

namespace mi::decode {

bool Rules::stops(uint32_t token) const {
  return std::find(stop_tokens.begin(), stop_tokens.end(), token) != stop_tokens.end();
}

Constraint::Constraint(const Rules& rules, std::span<const uint32_t> prompt, int vocab)
    : rules_(rules), vocab_(vocab), matchers_(rules.grammars.begin(), rules.grammars.end()), allowed_(vocab) {
  for (const auto& run : rules.banned) longest_ = std::max(longest_, run.size());
  recent_.assign(prompt.end() - std::min(longest_, prompt.size()), prompt.end());
  find_allowed();
}

void Constraint::accept(uint32_t token) {
  for (grammar::Matcher& matcher : matchers_) {
    if (!matcher.accept(token)) throw Error(Code::internal, "The token ", token, " broke the constraint.");
  }
  recent_.push_back(token);
  if (recent_.size() > longest_) recent_.erase(recent_.begin());
  find_allowed();
}

void Constraint::find_allowed() {
  const auto remove_banned = [&] {
    for (const auto& run : rules_.banned) {
      const bool begun = run.size() - 1 <= recent_.size() && std::equal(run.rbegin() + 1, run.rend(), recent_.rbegin());
      if (begun) allowed_.remove(run.back());
    }
  };
  allowed_ = grammar::TokenSet(vocab_);
  bool may_end = !matchers_.empty();
  for (grammar::Matcher& matcher : matchers_) may_end &= matcher.narrow(allowed_);
  remove_banned();
  exhausted_ = may_end && allowed_.empty();
  if (!may_end) return;
  for (const uint32_t token : rules_.stop_tokens) {
    if (token < uint32_t(vocab_)) allowed_.add(token);
  }
  remove_banned();
}

std::vector<uint32_t> Constraint::forced(int most) {
  return matchers_.empty() || most < 1 ? std::vector<uint32_t>() : matchers_[0].forced(most);
}

Error no_token_allowed() {
  return {Code::invalid_output,
          "The reply cannot go on: the constraint allows no token that the model has and that banned and logitBias "
          "leave. Loosen one of them."};
}

}  // namespace mi::decode
