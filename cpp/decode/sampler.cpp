#include "decode/sampler.h"

#include <cmath>

#include "ops/attention.h"

namespace mi::decode {

Choice Draw::read() const {
  const float normaliser = *arrays_[1].data<float>();
  Choice choice{*token().data<uint32_t>(), std::isfinite(normaliser), {}};
  for (size_t i = 0; arrays_.size() > 2 && i < arrays_[2].size(); ++i) {
    choice.scores.push_back({arrays_[2].data<uint32_t>()[i], std::min(arrays_[3].data<float>()[i] - normaliser, 0.0f)});
  }
  return choice;
}

Sampler::Sampler(const ops::Backend& backend, const SamplerOptions& options, std::span<const uint32_t> prompt,
                 std::span<const uint32_t> reply, int vocab)
    : backend_(backend),
      sampling_(options.sampling),
      logprobs_(options.logprobs),
      filters_(make_filters(options.filters, prompt, reply, vocab)),
      random_(options.seed) {
  random_.discard(reply.size());
  // Below this, dividing by the temperature could overflow, and the draw is the greedy one anyway.
  if (sampling_.temperature < 1e-6f) sampling_.temperature = 0;
  if (logprobs_) logprobs_ = std::min(*logprobs_, vocab);
}

Draw Sampler::draw(const mx::array& logits, const Constraint* constraint) {
  // The high bits pick the token, and the low ones are for the filters.
  const uint64_t bits = random_();
  mx::array filtered = constraint ? ops::only(backend_, logits, constraint->allowed().words()) : logits;
  for (const auto& filter : filters_) filtered = filter->apply(filtered, ops::uniform_of(bits << 40));
  const mx::array token = ops::sample(backend_, filtered, sampling_, ops::uniform_of(bits));
  for (const auto& filter : filters_) filter->record(token);

  std::vector<mx::array> arrays{token, ops::log_sum_exp(backend_, logits)};
  if (logprobs_) {
    const mx::array scored =
        *logprobs_ ? mx::concatenate({token, ops::top_tokens(backend_, logits, *logprobs_)}) : token;
    arrays.insert(arrays.end(), {scored, mx::take(logits, scored)});
  }
  return Draw(std::move(arrays));
}

std::vector<Draw> Sampler::foresee(const mx::array& logits) {
  std::vector<Draw> draws;
  if (!backend_.plain || !filters_.empty()) return draws;
  const std::mt19937_64 before = random_;
  for (int row = 0; row < logits.shape(0); ++row) draws.push_back(draw(ops::rows_of(logits, row, 1)));
  random_ = before;
  return draws;
}

}  // namespace mi::decode
