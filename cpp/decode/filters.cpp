#include "decode/filters.h"

#include <cmath>
#include <limits>

namespace mi::decode {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

mx::array row_of(const std::vector<float>& values) {
  return mx::array(values.begin(), {1, int(values.size())}, mx::float32);
}

mx::array column_of(const mx::array& token) { return mx::reshape(token, {1, 1}); }

class RepetitionPenalty : public LogitFilter {
 public:
  RepetitionPenalty(float penalty, mx::array factors) : penalty_(penalty), factors_(std::move(factors)) {}

  mx::array apply(const mx::array& logits, float) const override {
    return mx::where(mx::less(logits, mx::array(0.0f)), logits * factors_, logits / factors_);
  }

  void record(const mx::array& token) override {
    factors_ = mx::put_along_axis(factors_, column_of(token), mx::array(penalty_), 1);
  }

 private:
  float penalty_;
  mx::array factors_;
};

class CountPenalty : public LogitFilter {
 public:
  CountPenalty(float presence, float frequency, mx::array counts)
      : presence_(presence), frequency_(frequency), counts_(std::move(counts)) {}

  mx::array apply(const mx::array& logits, float) const override {
    return logits - (counts_ * frequency_ + mx::minimum(counts_, mx::array(1.0f)) * presence_);
  }

  void record(const mx::array& token) override {
    counts_ = mx::scatter_add_axis(counts_, column_of(token), mx::array(1.0f), 1);
  }

 private:
  float presence_, frequency_;
  mx::array counts_;
};

class LogitBias : public LogitFilter {
 public:
  explicit LogitBias(mx::array bias) : bias_(std::move(bias)) {}
  mx::array apply(const mx::array& logits, float) const override { return logits + bias_; }

 private:
  mx::array bias_;
};

class ExcludeTopChoices : public LogitFilter {
 public:
  ExcludeTopChoices(const Xtc& xtc, mx::array removal) : xtc_(xtc), removal_(std::move(removal)) {}

  mx::array apply(const mx::array& logits, float chance) const override {
    if (chance >= xtc_.probability) return logits;
    const mx::array likely = logits - mx::logsumexp(logits) > std::log(xtc_.threshold);
    const mx::array least = mx::min(mx::where(likely, logits, mx::array(kInfinity)));
    return mx::where(logits > least, logits + removal_, logits);
  }

 private:
  Xtc xtc_;
  // -Infinity, but 0 for the tokens that are spared.
  mx::array removal_;
};

class ToneCurve : public LogitFilter {
 public:
  explicit ToneCurve(const Curve& curve) : from_(curve.from), values_(row_of(curve.values)) {}

  mx::array apply(const mx::array& logits, float) const override {
    const mx::array above = logits - mx::logsumexp(logits) - from_, zero(0.0f);
    const auto last = float(values_.size() - 1);
    // Written so that a NaN gives no index out of range.
    const mx::array place = mx::where(above > zero, mx::minimum(above * (last / -from_), mx::array(last)), zero);
    const mx::array left = mx::minimum(mx::floor(place), mx::array(last - 1)), index = mx::astype(left, mx::uint32);
    const mx::array low = mx::take(values_, index), high = mx::take(values_, index + mx::array(1u));
    return low + (high - low) * (place - left) + mx::minimum(above, zero);
  }

 private:
  float from_;
  mx::array values_;
};

}  // namespace

std::vector<std::unique_ptr<LogitFilter>> make_filters(const FilterOptions& options, std::span<const uint32_t> prompt,
                                                       std::span<const uint32_t> reply, int vocab) {
  std::vector<std::unique_ptr<LogitFilter>> filters;
  if (!options.logit_bias.empty()) {
    std::vector<float> bias(vocab);
    for (const auto& [token, amount] : options.logit_bias) bias.at(token) = amount;
    filters.push_back(std::make_unique<LogitBias>(row_of(bias)));
  }
  if (options.repetition_penalty != 1) {
    std::vector<float> factors(vocab, 1);
    for (const auto& tokens : {prompt, reply}) {
      for (const uint32_t token : tokens) factors[token] = options.repetition_penalty;
    }
    filters.push_back(std::make_unique<RepetitionPenalty>(options.repetition_penalty, row_of(factors)));
  }
  if (options.presence_penalty != 0 || options.frequency_penalty != 0) {
    std::vector<float> counts(vocab);
    for (const uint32_t token : reply) ++counts[token];
    filters.push_back(
        std::make_unique<CountPenalty>(options.presence_penalty, options.frequency_penalty, row_of(counts)));
  }
  if (options.xtc) {
    std::vector<float> removal(vocab, -kInfinity);
    for (const uint32_t token : options.xtc->spared) {
      if (token < uint32_t(vocab)) removal[token] = 0;
    }
    filters.push_back(std::make_unique<ExcludeTopChoices>(*options.xtc, row_of(removal)));
  }
  if (options.curve) filters.push_back(std::make_unique<ToneCurve>(*options.curve));
  return filters;
}

}  // namespace mi::decode
