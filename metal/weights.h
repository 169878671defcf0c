// Reads matrices as MLX stores them, and a trellis as ops/trellis.h does. Constants: CODING, BITS (of T, for floats),
// GROUP.

#include "metal/trellis.h"

// A run is the weights of one row that a thread loads at once. They share a scale, unless they lie across rings: then
// each has a word and a scale of its own. Along a ring, its last states reach into one more word.
enum {
  ACROSS_RINGS = CODING == kTransposedTrellis,
  RUN = CODING == kFloats || ACROSS_RINGS ? 8
  : BITS == 8 || GROUP == 16              ? 16
                                          : 32,
  WORDS = ACROSS_RINGS ? RUN : RUN * BITS / 32
};

struct Matrix {
  const device uint* words;
  const device uchar* scales;
  const device uchar* biases;
};

// Its scale stays as it is stored, since converting it would wait for the load.
struct Run {
  uint words[WORDS + 1];
  T scale, bias;
  uchar exponent;
  half ring_scale;
  float own_scales[RUN];
};

inline Run load_along_ring(Matrix matrix, size_t row, int runs, int at) {
  Run run;
  // A ring holds its last weights first.
  const device uint* ring = matrix.words + (row * runs + at / 8 * 8) * BITS;
  load_words(ring + (7 - at % 8) * BITS, WORDS, run.words);
  run.words[WORDS] = ring[(8 - at % 8) % 8 * BITS];
  run.ring_scale = ((const device half*)matrix.scales)[row];
  return run;
}

inline Run load_across_rings(Matrix matrix, size_t row, int runs, int at) {
  Run run;
  const int bit = (RING - 1 - int(row % RING)) * BITS, depth = runs * RUN;
  const device uint* band = matrix.words + row / RING * RING_WORDS * depth + at * RUN;
  uint high[WORDS];
  load_words(band + bit / 32 * depth, WORDS, run.words);
  load_words(band + (bit / 32 + 1) % RING_WORDS * depth, WORDS, high);
#pragma unroll
  for (int i = 0; i < WORDS; ++i) run.words[i] = bits_from(run.words[i], high[i], bit % 32);
  load_eight((const device half*)matrix.scales + row / RING * depth + at * RUN, run.own_scales);
  return run;
}

// Across rings, a loaded run also holds the three rows before it in its band.
inline Run row_before(Run run) {
#pragma unroll
  for (int i = 0; i < WORDS; ++i) run.words[i] >>= BITS % 32;
  return run;
}

// Run `at` of a row's `runs`.
inline Run load_run(Matrix matrix, size_t row, int runs, int at) {
  if (CODING == kTrellis) return load_along_ring(matrix, row, runs, at);
  if (ACROSS_RINGS) return load_across_rings(matrix, row, runs, at);
  Run run;
  const size_t index = row * runs + at;
  load_words(matrix.words + index * WORDS, WORDS, run.words);
  const size_t group = index / (CODING == kFloats ? 1 : GROUP / RUN);
  if (CODING == kAffine) {
    run.scale = ((const device T*)matrix.scales)[group];
    run.bias = ((const device T*)matrix.biases)[group];
  } else if (CODING != kFloats) {
    run.exponent = matrix.scales[group];
  }
  return run;
}

// A small float's bits are those of a float16 that is smaller by a power of two.
inline float from_e2m1(uint code) { return float(as_type<half>(ushort((code & 7) << 9 | (code & 8) << 12))) * 16384; }
inline float from_e4m3(uint code) { return float(as_type<half>(ushort((code & 127) << 7 | (code & 128) << 8))) * 256; }

inline float scale_of(const thread Run& run) {
  if (CODING == kFloats) return 1;
  if (CODING == kAffine) return float(run.scale);
  if (CODING >= kTrellis) return trellis_scale(ACROSS_RINGS ? half(1.0f) : run.ring_scale);
  return CODING == kNvfp4 ? from_e4m3(run.exponent) : as_type<float>(uint(run.exponent) << 23);
}

inline float bias_of(const thread Run& run) { return CODING == kAffine ? float(run.bias) : 0.0f; }

// Converting integers is slow. Instead a few codes are shifted to the top of a float's mantissa, and each is masked out
// under the exponent that makes the float its value plus a power of two, its lift. Higher lifts cost precision.
enum { SHIFTED = sizeof(T) == 4 || BITS > 6 ? 1 : 12 / BITS };
inline int shifted_with(int i) { return min(int(SHIFTED), RUN - i / SHIFTED * SHIFTED); }
inline int lift_bits(int i) { return (shifted_with(i) - i % SHIFTED) * BITS; }
inline float lift(int i) { return CODING == kAffine ? float(1 << lift_bits(i)) : 0.0f; }

// Weight `i` is (term - lift) * scale + bias.
inline float term(const thread Run& run, int i) {
#if BITS > 8
  return value_in(run.words, i, T(0.0f));
#else
  if (ACROSS_RINGS) return trellis_value(run.words[i]) * run.own_scales[i];
  if (CODING == kTrellis) {
    const int bit = (RUN - 1 - i) * BITS;
    const uint low = run.words[bit / 32];
    return trellis_value(bit % 32 <= 20 ? low >> bit % 32 : bits_from(low, run.words[bit / 32 + 1], bit % 32));
  }
  if (CODING == kMxfp8) return from_e4m3(run.words[i * BITS / 32] >> (i * BITS % 32));
  if (CODING != kAffine) return from_e2m1(run.words[i * BITS / 32] >> (i * BITS % 32));
  const int first = i / SHIFTED * SHIFTED * BITS, width = shifted_with(i) * BITS;
  const int at = first % 32, up = 23 - width - at;
  const uint word = run.words[first / 32];
  uint top = up >= 0 ? word << up : word >> -up;
  if (at + width > 32) top |= run.words[first / 32 + 1] << (32 + up);
  return as_type<float>(and_or(top, ((1u << BITS) - 1) << (23 - lift_bits(i)), uint(127 + lift_bits(i)) << 23));
#endif
}
