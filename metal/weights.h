// Reads matrices as MLX stores them. Constants: CODING, BITS (of T, for floats), GROUP.

#include "metal/numbers.h"

// A run is the weights of one row that a thread loads at once. They share a scale.
enum { RUN = CODING == kFloats ? 8 : BITS == 8 || GROUP == 16 ? 16 : 32, WORDS = RUN * BITS / 32 };

struct Matrix {
  const device uint* words;
  const device uchar* scales;
  const device uchar* biases;
};

// Its scale stays as it is stored, since converting it would wait for the load.
struct Run {
  uint words[WORDS];
  T scale, bias;
  uchar exponent;
};

// `index` counts the runs of all the rows.
inline Run load_run(Matrix matrix, size_t index) {
  Run run;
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
