#include "speech/timestamp_rules.h"

#include <limits>

#include "ops/fused.h"

namespace mi::speech {
namespace {

mx::array bias_of(const Vocabulary& vocabulary, int vocab_size) {
  std::vector<float> bias(vocab_size);
  for (const uint32_t token : vocabulary.suppress) bias[token] = -std::numeric_limits<float>::infinity();
  // <|notimestamps|>
  bias[vocabulary.first_timestamp - 1] = -std::numeric_limits<float>::infinity();
  return mx::array(bias.begin(), {vocab_size}, mx::float32);
}

// To whether each token is a timestamp, the latest timestamp, and the starts of the two ranges.
ops::Arrays follow(const ops::Arrays& in) {
  const mx::array &tokens = in[0], &after_timestamp = in[1], &before = in[2];
  const mx::array &end = in[3], &first_timestamp = in[4], &vocab_size = in[5];
  const mx::array is_timestamp = tokens >= first_timestamp, latest = mx::where(is_timestamp, tokens, before);
  // A timestamp after text closes a segment. Then only the end, or the timestamp that opens the next one, may follow.
  const mx::array closes = is_timestamp > after_timestamp;
  return {is_timestamp, latest, mx::where(closes, end, mx::array(0u)),
          mx::where(closes, latest, mx::where(is_timestamp, vocab_size, latest + mx::array(1u)))};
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
  const ops::Arrays next = ops::fused(backend_, follow,
                                      {tokens, inherited(after_timestamp_), inherited(latest_), end_, first_timestamp_,
                                       mx::array(uint32_t(vocab_size_))});
  after_timestamp_ = next[0];
  latest_ = next[1];
  allowed_.low_starts = next[2];
  allowed_.high_starts = next[3];
  allowed_.high_end = vocab_size_;
}

}  // namespace mi::speech
