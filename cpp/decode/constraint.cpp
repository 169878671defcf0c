#include "decode/constraint.h"

#include <algorithm>
#include <ctime>

namespace mi::decode {
namespace {

// A token takes well under a millisecond. An ambiguous grammar takes longer with each one, and holds up every request.
// So what tokens take beyond the first figure may add up to the second at most.
constexpr double kSecondsForToken = 0.02, kSpareSeconds = 0.5;

// Of this thread's own work, which a busy or sleeping machine does not add to.
double seconds_worked() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return double(now.tv_sec) + 1e-9 * double(now.tv_nsec);
}

}  // namespace

bool Rules::stops(uint32_t token) const {
  return std::find(stop_tokens.begin(), stop_tokens.end(), token) != stop_tokens.end();
}

Constraint::Constraint(const Rules& rules, std::span<const uint32_t> prompt, int vocab)
    : rules_(rules), vocab_(vocab), matcher_(rules.grammar), allowed_(vocab) {
  for (const auto& run : rules.banned) longest_ = std::max(longest_, run.size());
  recent_.assign(prompt.end() - std::min(longest_, prompt.size()), prompt.end());
  find_allowed();
}

void Constraint::accept(uint32_t token) {
  const double started = seconds_worked();
  if (matcher_ && !matcher_->accept(token)) throw Error(Code::internal, "The token ", token, " broke the grammar.");
  if (rules_.banned_text) rules_.banned_text->advance(tail_, token);
  recent_.push_back(token);
  if (recent_.size() > longest_) recent_.erase(recent_.begin());
  find_allowed();
  overtime_ = std::max(0.0, overtime_ + seconds_worked() - started - kSecondsForToken);
  if (overtime_ > kSpareSeconds) {
    throw Error(Code::invalid_schema, "The constraint takes more than ", 1000 * kSecondsForToken,
                " ms for each token, since the text fits it in very many ways. Make it less ambiguous.");
  }
}

void Constraint::find_allowed() {
  const auto remove_banned = [&] {
    for (const auto& run : rules_.banned) {
      const bool begun = run.size() - 1 <= recent_.size() && std::equal(run.rbegin() + 1, run.rend(), recent_.rbegin());
      if (begun) allowed_.remove(run.back());
    }
  };
  allowed_ = grammar::TokenSet(vocab_);
  const bool may_end = matcher_ && matcher_->narrow(allowed_);
  if (rules_.banned_text) rules_.banned_text->narrow(tail_, allowed_);
  remove_banned();
  exhausted_ = may_end && allowed_.empty();
  if (!may_end) return;
  for (const uint32_t token : rules_.stop_tokens) {
    if (token < uint32_t(vocab_)) allowed_.add(token);
  }
  remove_banned();
}

std::vector<uint32_t> Constraint::forced(int most) {
  return matcher_ && most > 0 ? matcher_->forced(most) : std::vector<uint32_t>();
}

Error no_token_allowed() {
  return {Code::invalid_output,
          "The reply cannot go on: the constraint allows no token that the model has and that banned and logitBias "
          "leave. Loosen one of them."};
}

}  // namespace mi::decode
