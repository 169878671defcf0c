#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/mlx.h"

namespace mi::decode {

// Changes one request's float32 [1, vocab] logits before a token is drawn. Its state stays on the device.
class LogitFilter {
 public:
  virtual ~LogitFilter() = default;
  // `chance` is drawn for each token, from 0 up to 1.
  virtual mx::array apply(const mx::array& logits, float chance) const = 0;
  // `token` is the uint32 [1] that was drawn.
  virtual void record(const mx::array& /*token*/) {}
};

// "Exclude top choices": with this probability, of the tokens that are likelier than the threshold only the least
// likely stays.
struct Xtc {
  float probability, threshold;
  std::vector<uint32_t> spared = {};
};

// New log-probabilities for at least two old ones, evenly spaced from `from` to 0. Below `from`, the slope is 1.
struct Curve {
  float from;
  std::vector<float> values;
};

struct FilterOptions {
  // As in transformers: once for each token that is in the prompt or the reply.
  float repetition_penalty = 1;
  // As in OpenAI's API: from the tokens of the reply.
  float presence_penalty = 0, frequency_penalty = 0;
  std::vector<std::pair<uint32_t, float>> logit_bias = {};
  std::optional<Xtc> xtc = {};
  std::optional<Curve> curve = {};
};

// Only those that the options call for, in the order in which they apply. `reply` has been drawn already.
std::vector<std::unique_ptr<LogitFilter>> make_filters(const FilterOptions& options, std::span<const uint32_t> prompt,
                                                       std::span<const uint32_t> reply, int vocab);

}  // namespace mi::decode
