#include "cpu/sampling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "base/block.h"

namespace mi::cpu {
namespace {

struct Candidate {
  uint32_t token, key, weight;
};

float* exponentials(size_t count) {
  thread_local Block scratch;
  return scratch.reserve<float>(count);
}

uint32_t total_weight(std::span<const Candidate> candidates) {
  uint32_t total = 0;
  for (const Candidate& candidate : candidates) total += candidate.weight;
  return total;
}

// Keeps the fewest best keys whose amounts add up to `target`.
template <class Amount>
std::span<Candidate> keep_best(std::span<Candidate> candidates, uint32_t target, Amount amount) {
  std::array<uint32_t, kKeyDigits> histogram{};
  const auto digit_reached = [&] {
    uint32_t digit = 0;
    while (digit + 1 < kKeyDigits && histogram[digit] < target) target -= histogram[digit++];
    return digit;
  };
  for (const Candidate& candidate : candidates) histogram[candidate.key / kKeyDigits] += amount(candidate);
  const uint32_t high = digit_reached();
  histogram.fill(0);
  for (const Candidate& candidate : candidates) {
    if (candidate.key / kKeyDigits == high) histogram[candidate.key % kKeyDigits] += amount(candidate);
  }
  const uint32_t cut = high * kKeyDigits + digit_reached();
  const auto end = std::remove_if(candidates.begin(), candidates.end(), [&](const auto& c) { return c.key > cut; });
  return candidates.first(end - candidates.begin());
}

}  // namespace

uint32_t sample(const Kernels& kernels, std::span<const float> logits, const Sampling& sampling, float uniform) {
  const int count = int(logits.size());
  const float top = kernels.max(logits.data(), count);
  if (sampling.temperature == 0) return uint32_t(std::find(logits.begin(), logits.end(), top) - logits.begin()) % count;

  float* relative = exponentials(count);
  const float sharpness = 1 / sampling.temperature;
  const float unit = kProbabilityUnit / kernels.exp_sum(logits.data(), top, sharpness, count, relative);
  if (!std::isfinite(unit)) return 0;

  thread_local Block scratch;
  Candidate* all = scratch.reserve<Candidate>(count);
  size_t kept = 0;
  for (int token = 0; token < count; ++token) {
    const float key = std::min((top - logits[token]) * sharpness * kKeysPerNat, kLastKey);
    all[kept] = {uint32_t(token), uint32_t(key), uint32_t(relative[token] * unit)};
    kept += all[kept].weight > 0;
  }

  std::span<Candidate> candidates(all, kept);
  if (sampling.top_k > 0) candidates = keep_best(candidates, sampling.top_k, [](const Candidate&) { return 1u; });
  if (sampling.top_p < 1) {
    const auto target = uint32_t(sampling.top_p * float(total_weight(candidates)));
    candidates = keep_best(candidates, target, [](const Candidate& candidate) { return candidate.weight; });
  }
  if (sampling.min_p > 0) {
    for (Candidate& candidate : candidates) candidate.weight *= relative[candidate.token] >= sampling.min_p;
  }

  const uint32_t total = total_weight(candidates);
  uint32_t point = std::min(uint32_t(uniform * float(total)), total - 1);
  for (const Candidate& candidate : candidates) {
    if (point < candidate.weight) return candidate.token;
    point -= candidate.weight;
  }
  return 0;
}

void keep_only(const float* logits, const uint32_t* allowed, std::span<float> out) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  for (size_t first = 0; first < out.size(); first += 32) {
    const size_t count = std::min<size_t>(32, out.size() - first);
    // Most words allow nearly all of their tokens, or nearly none.
    const uint32_t word = allowed[first / 32];
    const bool most = std::popcount(word) > 16;
    most ? std::copy_n(logits + first, count, &out[first]) : std::fill_n(&out[first], count, kNever);
    for (uint32_t rest = (most ? ~word : word) & ~0u >> (32 - count); rest; rest &= rest - 1) {
      const size_t token = first + std::countr_zero(rest);
      out[token] = most ? kNever : logits[token];
    }
  }
}

float log_sum_exp(const Kernels& kernels, std::span<const float> logits) {
  const int count = int(logits.size());
  const float top = kernels.max(logits.data(), count);
  return top + std::log(kernels.exp_sum(logits.data(), top, 1, count, exponentials(count)));
}

void ranged_log_softmax(const Kernels& kernels, const float* logits, const float* bias, Range low, Range high,
                        std::span<float> out) {
  constexpr float kNever = -std::numeric_limits<float>::infinity();
  std::fill(out.begin(), out.end(), kNever);
  const auto admit = [&](Range range) {
    for (size_t i = range.start; i < range.end; ++i) out[i] = logits[i] + bias[i];
    return range.start < range.end ? out.subspan(range.start, range.end - range.start) : std::span<float>();
  };
  const std::span<float> lows = admit(low), highs = admit(high);
  const bool high_wins = log_sum_exp(kernels, highs) > kernels.max(lows.data(), int(lows.size()));
  if (high_wins) std::fill(lows.begin(), lows.end(), kNever);
  const float normaliser = log_sum_exp(kernels, out);
  for (float& value : out) value -= normaliser;
}

void top_indices(std::span<const float> logits, std::span<uint32_t> out) {
  size_t filled = 0;
  for (uint32_t token = 0; token < logits.size(); ++token) {
    if (filled == out.size() && !(logits[token] > logits[out.back()])) continue;
    size_t slot = filled < out.size() ? filled++ : filled - 1;
    for (; slot > 0 && logits[token] > logits[out[slot - 1]]; --slot) out[slot] = out[slot - 1];
    out[slot] = token;
  }
}

}  // namespace mi::cpu
