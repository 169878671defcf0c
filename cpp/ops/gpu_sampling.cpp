#include "gpu/sampling.h"
#include "ops/gpu_ops.h"
#include "ops/trial.h"

namespace mi::ops {
namespace {

std::vector<mx::array> try_sampling(Samples& samples) {
  std::vector<mx::array> tokens;
  for (const Sampling sampling : {Sampling{}, {1}, {0.7f, 20}, {1.3f, 0, 0.5f}, {1, 200, 0.9f, 0.2f}})
    tokens.push_back(sample(samples.backend, samples.values({1, 1500}, 3), sampling, 0.83f));
  return tokens;
}

// The high range wins, loses, and is empty.
std::vector<mx::array> try_ranges(Samples& samples) {
  const Ranges ranges{mx::array({690u, 0u, 3u}), mx::array({700u, 1398u, 1500u}), 700, 1400};
  const mx::array result = ranged_log_softmax(samples.backend, samples.values({3, 1500}), samples.floats(1500), ranges);
  return {mx::maximum(result, mx::array(-20.0f))};
}

}  // namespace

std::optional<mx::array> gpu_sample(const Backend& backend, const mx::array& logits, const cpu::Sampling& sampling,
                                    float uniform) {
  const auto fault = [&] { return fault_of(backend, mx::float32, mx::float32, try_sampling); };
  if (!backend.shaders->trusts({gpu::sample_kernel()}, fault)) return std::nullopt;
  return gpu::sample(*backend.shaders, logits, sampling, uniform);
}

std::optional<mx::array> gpu_ranged_log_softmax(const Backend& backend, const mx::array& logits, const mx::array& bias,
                                                const Ranges& ranges) {
  const auto fault = [&] { return fault_of(backend, mx::float32, mx::float32, try_ranges); };
  if (!backend.shaders->trusts({gpu::range_kernel()}, fault)) return std::nullopt;
  return gpu::ranged_log_softmax(*backend.shaders, logits, bias, {ranges.low_starts, ranges.high_starts}, ranges.split,
                                 ranges.high_end);
}

}  // namespace mi::ops
