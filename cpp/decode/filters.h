#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/mlx.h"

namespace mi::decode {

// Changes one request's float32 [1, vocab] logits before a token is drawn. Its state stays on the device, since the
// next step may be queued before the host has seen the last token.
class LogitFilter {
 public:
  virtual ~LogitFilter() = default;
  virtual mx::array apply(const mx::array& logits) const = 0;
  // `token` is the uint32 [1] that was drawn.
  virtual void record(const mx::array& /*token*/) {}
};

struct FilterOptions {
  // As in transformers: once for each token that is in the prompt or the reply.
  float repetition_penalty = 1;
  // As in OpenAI's API: from the tokens of the reply.
  float presence_penalty = 0, frequency_penalty = 0;
  std::vector<std::pair<uint32_t, float>> logit_bias = {};
};

// Only those that the options call for, in the order in which they apply. `reply` has been drawn already.
std::vector<std::unique_ptr<LogitFilter>> make_filters(const FilterOptions& options, std::span<const uint32_t> prompt,
                                                       std::span<const uint32_t> reply, int vocab);

}  // namespace mi::decode
