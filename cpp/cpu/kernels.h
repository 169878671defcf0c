#pragma once

// The boundary between code built for one instruction set and the rest. It holds plain data only: an inline function
// here could be compiled with AVX-512 and then picked by the linker for every caller.

#include <cstddef>
#include <cstdint>

namespace mi::cpu {

enum class Real { f32, f16, bf16 };

// How a weight matrix is stored.
struct Format {
  int bits = 0;           // Of one code. 0 means that the weights are floats.
  int group = 0;          // Codes that share a scale and a bias.
  Real real = Real::f32;  // The type of the floats, or of the scales and biases.
};

// A matrix is cut into panels of 32 outputs, stored so that a product reads each panel from start to end.
//
//   Floats:     [depth][32]
//   Quantized:  for each group: [32] scales, [32] biases, then for each run of 32 inputs, [bits][32] words
//
// A step is four consecutive inputs of one output, in the four bytes of one word: the operand of an integer dot
// product. At 8 bits a run is its eight steps. Narrower codes are cut into planes of 4, 2 and 1 bits, the widest plane
// holding the low bits, and a word of a plane holds 2, 4 or 8 steps, the earliest in the low bits of each byte.
constexpr int kPanel = 32;
constexpr int kRun = 32;
constexpr int kSteps = 8;
constexpr int kStepBytes = 4 * kPanel;

struct Panel {
  const uint8_t* data;
  int depth;
  Format format;
};

// Rows of input that a kernel holds in registers at once.
constexpr int kRowBlock = 6;

// Input for a quantized product is rounded to int8 in spans of 32 or 64 values. A block of up to kRowBlock rows is
//   for each span: [step][row][4] int8, then [row] SpanInfo
// For a panel of floats it is, for each chunk of kFloatChunk inputs, [row][chunk] floats.
constexpr int kMaxSpan = 64;
struct SpanInfo {
  float scale;
  float sum;      // Of the rounded values, scaled.
  int32_t start;  // What the integer accumulators start from, so that they sum (code - centre) * value.
  int32_t unused;
};

// Codes of up to this many bits take a faster path on AVX2, whose input is encoded differently.
constexpr int kNarrowBits = 4;

// A product keeps this many inputs of one panel in the first-level cache while all the rows pass by.
constexpr int kCodeChunk = 512;
constexpr int kFloatChunk = 256;
// Room for a chunk in its unpacked form: floats, or a byte for each code and two floats for each group.
constexpr size_t kProductScratch = kFloatChunk * kPanel * sizeof(float);
static_assert(kProductScratch >= kCodeChunk * kPanel + kCodeChunk / kRun * 2 * kPanel * sizeof(float));

// One head's keys and values for 128 positions, in float16. `padded` is the head size rounded up to 32.
//   keys: [128 / 32][dim][32]    values: [padded / 32][128][32]
constexpr int kPage = 128;
constexpr int kMaxHeadDim = 512;
struct Page {
  const uint16_t* keys;
  const uint16_t* values;
  const uint16_t* next;  // What the caller will read after this page, to be prefetched.
  int dim, padded;
};

// Attention over some pages, not yet normalised, is `padded` weighted values, the largest score, and the sum of the
// weights, in `padded + kPartialExtra` floats.
constexpr int kPartialExtra = 16;

struct Kernels {
  const char* name;

  void (*widen)(Real real, const void* from, size_t count, float* to);
  void (*narrow)(Real real, const float* from, size_t count, void* to);
  // Each times its weight, unless `weights` is null.
  float (*sum_of_squares)(const float* x, const float* weights, int count);
  void (*rms_norm)(const float* x, const float* gain, float eps, int count, float* out);
  // gate = silu(gate) * up, for a multiple of 32 values.
  void (*swiglu)(float* gate, const float* up, size_t count);
  // Pairs value i with value i + half, in place.
  void (*rotate)(float* x, const float* cos, const float* sin, int half);
  float (*max)(const float* x, int count);
  // out = exp((x - shift) * scale). Returns the sum.
  float (*exp_sum)(const float* x, float shift, float scale, int count, float* out);

  // Writes row `row` of a block of `rows`.
  void (*encode)(const float* x, int depth, Format format, int row, int rows, uint8_t* block);
  // out[rows][32]. `input` is consecutive encoded blocks.
  void (*multiply)(const Panel& panel, const void* input, int rows, float* out, uint8_t* scratch);

  // Up to kRowBlock scaled queries, [rows][dim], of which each sees the page's first `visible[row]` positions.
  void (*attend)(const float* queries, const int* visible, int rows, const Page& page, float* partials);
  void (*merge)(float* total, const float* partial, int padded);

  // Quantizes one group of a panel, [group][32] floats, to steps of 8-bit codes with 32 scales and 32 biases.
  // `importance` weights the error of each of the group's inputs.
  void (*fit)(const float* weights, const float* importance, Format format, uint32_t* steps, void* scales_and_biases);
  // Cuts `runs` runs of 8-bit codes into planes.
  void (*pack)(const uint32_t* steps, int runs, int bits, uint8_t* planes);
  // The weights of one output, as floats.
  void (*gather)(const Panel& panel, int column, float* out);
};

extern const Kernels kPortable, kAvx2, kAvx512, kNeon;

}  // namespace mi::cpu
