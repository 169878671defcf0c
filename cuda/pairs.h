// Arithmetic on pairs of T.

#include "cuda/instructions.h"
#include "metal/weights.h"

constexpr uint kTwice = 0x10001, kMinusZero = 0x8000 * kTwice;

inline uint4 times(uint4 a, uint4 b) {
  return uint4{pair_fma(a.x, b.x, kMinusZero), pair_fma(a.y, b.y, kMinusZero), pair_fma(a.z, b.z, kMinusZero),
               pair_fma(a.w, b.w, kMinusZero)};
}

// The two weights of an affine run whose codes are the low four bits of each half of a word.
inline uint pair_from_codes(const Run& run, uint codes) {
  // In the low bits of 1,024 or of 128, a code counts as itself.
  constexpr uint kLift = (IS_HALF ? 0x6400 : 0x4300) * kTwice, kOne = (IS_HALF ? 0x3c00 : 0x3f80) * kTwice;
  return pair_fma(pair_fma(and_or(codes, 15 * kTwice, kLift), kOne, kLift | kMinusZero),
                  as_type<ushort>(run.scale) * kTwice, as_type<ushort>(run.bias) * kTwice);
}
