#include "decode/filters.h"

namespace mi::decode {
namespace {

mx::array row_of(const std::vector<float>& values) {
  return mx::array(values.begin(), {1, int(values.size())}, mx::float32);
}

mx::array column_of(const mx::array& token) { return mx::reshape(token, {1, 1}); }

class RepetitionPenalty : public LogitFilter {
 public:
  RepetitionPenalty(float penalty, mx::array factors) : penalty_(penalty), factors_(std::move(factors)) {}

  mx::array apply(const mx::array& logits) const override {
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

  mx::array apply(const mx::array& logits) const override {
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
  mx::array apply(const mx::array& logits) const override { return logits + bias_; }

 private:
  mx::array bias_;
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
  return filters;
}

}  // namespace mi::decode
