#include "speech/timestamp_rules.h"

#include <limits>

namespace mi::speech {
namespace {

mx::array bias_of(const Vocabulary& vocabulary, int vocab_size) {
  std::vector<float> bias(vocab_size);
  for (const uint32_t token : vocabulary.suppress) bias[token] = -std::numeric_limits<float>::infinity();
  // <|notimestamps|>
  bias[vocabulary.first_timestamp - 1] = -std::numeric_limits<float>::infinity();
  return mx::array(bias.begin(), {vocab_size}, mx::float32);
}

}  // namespace

TimestampRules::TimestampRules(const ops::Backend& backend, const Vocabulary& vocabulary, int vocab_size)
    : backend_(backend),
      vocab_size_(vocab_size),
      end_(vocabulary.end),
      first_timestamp_({vocabulary.first_timestamp}),
      bias_(bias_of(vocabulary, vocab_size)),
      allowed_{
          first_timestamp_, first_timestamp_, int(vocabulary.first_timestamp),
          int(std::min<size_t>(size_t(vocabulary.first_timestamp) + vocabulary.max_initial_timestamp + 1, vocab_size))},
      after_timestamp_({true}),
      latest_(first_timestamp_) {}

mx::array TimestampRules::log_probabilities(const mx::array& logits) const {
  return ops::ranged_log_softmax(backend_, logits, bias_, allowed_);
}

void TimestampRules::record(const std::optional<mx::array>& parents, const mx::array& tokens) {
  const auto inherited = [&](const mx::array& state) { return parents ? mx::take(state, *parents) : state; };
  const mx::array is_timestamp = tokens >= first_timestamp_;
  // A timestamp after text closes a segment. Then only the end, or the timestamp that opens the next one, may follow.
  const mx::array closes = is_timestamp > inherited(after_timestamp_);
  latest_ = mx::where(is_timestamp, tokens, inherited(latest_));
  after_timestamp_ = is_timestamp;
  allowed_.low_starts = mx::where(closes, end_, mx::array(0u));
  allowed_.high_starts =
      mx::where(closes, latest_, mx::where(is_timestamp, mx::array(uint32_t(vocab_size_)), latest_ + mx::array(1u)));
  allowed_.high_end = vocab_size_;
}

}  // namespace mi::speech
