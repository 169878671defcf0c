// Chooses and weighs each token's experts, as cpu::route does. A group takes one token.

#include "metal/numbers.h"

inline void hide_other_groups(RouteArguments a, Place place, threadgroup float* ranks, threadgroup float* worths) {
  const int size = a.experts / a.groups;
  for (int group = place.index; group < a.groups; group += place.threads) {
    float best = LOWEST, second = LOWEST;
    for (int i = group * size; i < (group + 1) * size; ++i) {
      second = max(second, min(best, ranks[i]));
      best = max(best, ranks[i]);
    }
    worths[group] = best + second;
  }
  sync_group();
  for (int i = place.index; i < a.experts; i += place.threads) {
    int better = 0;
    for (int group = 0, own = i / size; group < a.groups; ++group)
      better += worths[group] > worths[own] || (worths[group] == worths[own] && group < own);
    if (better >= a.kept_groups) ranks[i] = LOWEST;
  }
  sync_group();
}

inline void route(RouteArguments a, Place place, threadgroup float* ranks, const device T* all_logits,
                  const device float* preferences, const device float* gains, device uint* choices,
                  device float* shares) {
  await_inputs();
  const device T* logits = all_logits + size_t(place.x) * a.experts;
  threadgroup float* spare = ranks + a.experts;
  for (int i = place.index; i < a.experts; i += place.threads) {
    const float logit = float(logits[i]);
    // A NaN ranks lowest, so that the choices are distinct and in range.
    ranks[i] = max(LOWEST, a.sigmoid ? logistic(logit) + (a.has_preferences ? preferences[i] : 0.0f) : logit);
  }
  sync_group();
  if (a.kept_groups < a.groups) hide_other_groups(a, place, ranks, spare);

  // Four threads count the experts that are better than one.
  for (int start = 0; start < a.experts; start += place.threads / 4) {
    const int own = min(start + place.index / 4, a.experts - 1);
    const float rank = ranks[own];
    int better = 0;
#pragma unroll 8
    for (int i = place.index % 4; i < a.experts; i += 4) better += ranks[i] > rank || (ranks[i] == rank && i < own);
    better = lanes_sum(better, 4);
    if (better < a.chosen && place.index % 4 == 0) spare[better] = float(own);
  }
  sync_group();
  if (place.index >= 32) return;

  const int lane = place.index;
  float top = float(logits[int(spare[0])]), total = 1;
  if (!a.sigmoid && !a.renormalise) {
    total = 0;
    for (int i = lane; i < a.experts; i += 32) total += exp(float(logits[i]) - top);
    total = lanes_sum(total, 32);
  }
  float chosen_total = 0;
  for (int n = lane; n < a.chosen; n += 32) {
    const float logit = float(logits[int(spare[n])]);
    chosen_total += ranks[n] = a.sigmoid ? logistic(logit) : exp(logit - top) / total;
  }
  chosen_total = lanes_sum(chosen_total, 32) + 1e-20f;
  for (int n = lane; n < a.chosen; n += 32) {
    const int index = int(spare[n]);
    choices[place.x * a.chosen + n] = index;
    shares[place.x * a.chosen + n] =
        ranks[n] * a.gain / (a.renormalise ? chosen_total : 1.0f) * (a.has_gains ? gains[index] : 1.0f);
  }
}
