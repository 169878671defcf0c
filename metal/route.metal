// Chooses and weighs each token's experts, as cpu::route does. A group is one SIMD group, and takes one token.

#include "metal/numbers.h"

inline void hide_other_groups(RouteArguments a, int lane, threadgroup float* ranks, threadgroup float* worths) {
  const int size = a.experts / a.groups;
  for (int group = lane; group < a.groups; group += 32) {
    float best = LOWEST, second = LOWEST;
    for (int i = group * size; i < (group + 1) * size; ++i) {
      second = max(second, min(best, ranks[i]));
      best = max(best, ranks[i]);
    }
    worths[group] = best + second;
  }
  sync_group();
  for (int i = lane; i < a.experts; i += 32) {
    int better = 0;
    for (int group = 0, own = i / size; group < a.groups; ++group)
      better += worths[group] > worths[own] || (worths[group] == worths[own] && group < own);
    if (better >= a.kept_groups) ranks[i] = LOWEST;
  }
}

inline void route(RouteArguments a, Place place, threadgroup float* ranks, const device T* all_logits,
                  const device float* preferences, const device float* gains, device uint* choices,
                  device float* shares) {
  const int lane = place.index;
  const device T* logits = all_logits + size_t(place.x) * a.experts;
  threadgroup float* spare = ranks + a.experts;
  float top = LOWEST, total = 0;
  for (int i = lane; i < a.experts; i += 32) {
    const float logit = float(logits[i]);
    top = max(top, logit);
    // A NaN ranks lowest, so that the choices are distinct and in range.
    ranks[i] = max(LOWEST, a.sigmoid ? logistic(logit) + (a.has_preferences ? preferences[i] : 0.0f) : logit);
  }
  top = lanes_max(top, 32);
  for (int i = lane; i < a.experts; i += 32) total += exp(float(logits[i]) - top);
  total = lanes_sum(total, 32);
  sync_group();
  if (a.kept_groups < a.groups) hide_other_groups(a, lane, ranks, spare);

  for (int n = 0; n < a.chosen; ++n) {
    float best = 2 * LOWEST;
    int index = 0;
    for (int i = lane; i < a.experts; i += 32) {
      if (ranks[i] > best) index = i;
      best = max(best, ranks[i]);
    }
    index = -int(lanes_max(best == lanes_max(best, 32) ? float(-index) : LOWEST, 32));
    if (index % 32 == lane) ranks[index] = 2 * LOWEST;
    if (n % 32 == lane) spare[n] = float(index);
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
