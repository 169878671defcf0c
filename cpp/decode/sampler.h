#pragma once

#include <optional>
#include <random>

#include "decode/constraint.h"
#include "decode/filters.h"
#include "ops/sampling.h"

namespace mi::decode {

struct SamplerOptions {
  ops::Sampling sampling = {};
  FilterOptions filters = {};
  uint64_t seed = 0;
  // Report log-probabilities, with this many alternatives.
  std::optional<int> logprobs = {};
};

struct Scored {
  uint32_t token;
  float logprob;
};

// A drawn token, as the host reads it.
struct Choice {
  uint32_t token;
  // False if the logits were not finite, which makes the rest meaningless.
  bool finite;
  // With `logprobs`: the token itself, and then the alternatives.
  std::vector<Scored> scores;
};

// A token that the device may still be drawing.
class Draw {
 public:
  explicit Draw(std::vector<mx::array> arrays) : arrays_(std::move(arrays)) {}

  const mx::array& token() const { return arrays_[0]; }
  const std::vector<mx::array>& arrays() const { return arrays_; }
  // Once the arrays have been evaluated.
  Choice read() const;

 private:
  // The token and the logits' log-sum-exp; then, with `logprobs`, the scored tokens and their logits.
  std::vector<mx::array> arrays_;
};

// One request's way from logits to tokens, with a random stream that no other request touches.
class Sampler {
 public:
  // It goes on as if it had drawn `reply` itself.
  Sampler(const ops::Backend& backend, const SamplerOptions& options, std::span<const uint32_t> prompt,
          std::span<const uint32_t> reply, int vocab);

  // `logits` is float32 [1, vocab]. A constraint must allow some token.
  Draw draw(const mx::array& logits, const Constraint* constraint = nullptr);

  // What `draw` would make of each row in turn, for a device that is slow to answer; or nothing, if a draw depends on
  // those before it. `skip` then stands for one of them.
  std::vector<Draw> foresee(const mx::array& logits);
  void skip() { random_.discard(1); }
  bool is_greedy() const { return sampling_.temperature == 0; }

 private:
  ops::Backend backend_;
  ops::Sampling sampling_;
  std::optional<int> logprobs_;
  std::vector<std::unique_ptr<LogitFilter>> filters_;
  // The standard fixes this generator's output, so a seed means the same on every platform.
  std::mt19937_64 random_;
};

}  // namespace mi::decode
