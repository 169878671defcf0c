#include "gpu/sampling.h"

namespace mi::gpu {
namespace {

static_assert(cpu::kKeyDigits == 2048 && cpu::kKeysPerNat == 131072 && cpu::kProbabilityUnit == 1073741824);

const Source kSample{"metal/sample.metal", "SampleArguments", "f", "u"};
const Source kRanges{"metal/ranged_log_softmax.metal", "RangeArguments", "ffuu", "f"};

}  // namespace

Variant sample_kernel() { return {&kSample, mx::float32, 32 + cpu::kKeyDigits}; }

mx::array sample(Runtime& runtime, const mx::array& logits, const cpu::Sampling& sampling, float uniform) {
  const auto [temperature, top_k, top_p, min_p] = sampling;
  return runtime.launch(sample_kernel(), {1, 1, 1, 512},
                        SampleArguments{int(logits.size()), top_k, temperature, top_p, min_p, uniform}, {&logits},
                        {{1}})[0];
}

Variant range_kernel() { return {&kRanges, mx::float32, 32}; }

mx::array ranged_log_softmax(Runtime& runtime, const mx::array& logits, const mx::array& bias,
                             const std::array<mx::array, 2>& starts, int split, int high_end) {
  return runtime.launch(range_kernel(), {logits.shape(0), 1, 1, 512}, RangeArguments{logits.shape(1), split, high_end},
                        {&logits, &bias, &starts[0], &starts[1]}, {logits.shape()})[0];
}

}  // namespace mi::gpu
