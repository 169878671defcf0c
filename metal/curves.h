// The activations of cpu::Curve.

#include "metal/numbers.h"

// Formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7. Metal has no erf.
inline float normal_cdf(float x) {
  const float t = 1 / (1 + 0.231641888f * fabs(x));
  const float series =
      t * (0.254829592f + t * (-0.284496736f + t * (1.421413741f + t * (-1.453152027f + t * 1.061405429f))));
  const float tail = 0.5f * series * exp(-0.5f * x * x);
  return x < 0 ? tail : 1 - tail;
}

inline float bend(ProductArguments a, float x) {
  switch (a.curve) {
    case kSilu:
      return x * logistic(x);
    case kSigmoid:
      return logistic(x);
    case kGelu:
      return x * normal_cdf(x);
    case kGeluTanh:
      return x * logistic(x * (x * x * 0.0713548163f + 1.5957691216f));
    case kSoftCap:
      return soft_cap(x, a.limit);
    case kClampedSilu:
      x = x > a.limit ? a.limit : x;
      return x * logistic(x * a.slope);
    default:
      return x;
  }
}

// `factor` counts only if the product is gated.
inline float activate(ProductArguments a, float value, float factor) {
  if (a.curve == kClampedSilu) factor = (factor > a.limit ? a.limit : factor < -a.limit ? -a.limit : factor) + 1;
  return a.gated ? bend(a, value) * factor : bend(a, value);
}
