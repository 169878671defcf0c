// Decodes the trellis of cpu/codings.h. Constant: BITS.

#include "metal/numbers.h"

enum { RING = 256, RING_WORDS = 8 * BITS };

// The 32 bits from bit `shift` of `low` on, for a shift under 32.
inline uint bits_from(uint low, uint high, int shift) { return low >> shift | high << 1 << (31 - shift); }

// Of the state in the low 12 bits, and yet to be divided by the deviation. The sum is made in a float's mantissa.
inline float trellis_value(uint state) {
  return as_type<float>(add_bytes((state & 0xfffu) * 34038481u + 76625530u, 0x4b000000u)) - (8388608.0f + 510.0f);
}

inline float trellis_scale(half stored) { return float(stored) * (1.0f / 147.800537109375f); }
