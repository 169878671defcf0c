#pragma once

// The boundary between code built for one instruction set and the rest. It holds plain data only: an inline function
// here could be compiled with AVX-512 and then picked by the linker for every caller.

#include <cstddef>
#include <cstdint>

#include "cpu/codings.h"

namespace mi::cpu {

enum class Real { f32, f16, bf16 };

// How a weight matrix is stored.
struct Format {
  int bits = 0;           // Of one code. 0 means that the weights are floats.
  int group = 0;          // Codes that share a scale and a bias.
  Real real = Real::f32;  // The type of the floats, or of the scales and biases.
  // 32 or 64 lets AVX2 sum so many products of 8-bit codes in 16 bits, by rounding the input more coarsely.
  int coarse_span = 0;
  Coding coding = Coding::affine;
  // All of an output's 8-bit groups have one scale, and the code 128 is zero. Coarse spans then add up as integers.
  bool uniform = false;

  bool operator==(const Format&) const = default;
};

// The longer a row, the fewer sizes its spans can have.
constexpr int kMaxUniformDepth = 8192;

// A matrix is cut into panels of 32 outputs, stored so that a product reads each panel from start to end.
//
//   Floats:   [depth][32]
//   Affine:   for each group: [32] scales, [32] biases, then for each run of 32 inputs, [bits][32] words
//   Blocks:   for each stretch of 256 inputs, or what is left: its blocks' fields, each [32] wide, then its runs
//   mxfp8:    for each group: [32] scales, [32][32] codes
//   Trellis:  [32] scales, then for each ring [8 * bits][32] words
//   The same, transposed:  BandPlace, [depth][bits] words, and its eighth of the band's [depth] scales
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

// A transposed trellis has rings that cross eight panels, which makes them a band.
constexpr int kBandPanels = kRing / kPanel;
struct alignas(64) BandPlace {
  size_t index, panel_bytes;
};

// Part of a panel of blocks, with a byte for each value.
constexpr int kStretch = 256;
struct alignas(64) Stretch {
  struct Line {
    float scale[kPanel], bias[kPanel];
  } lines[kStretch / 16];
  uint32_t steps[kStretch / 4][kPanel];
};

// Rows of input that a kernel holds in registers at once.
constexpr int kRowBlock = 6;

// Input for a quantized product is rounded to int8 in spans of 16, 32 or 64 values. A block of up to kRowBlock rows is
//   for each span: [span / 16][row][16] int8, then [row] SpanInfo
// For a panel of floats it is, for each chunk of kFloatChunk inputs, [row][chunk] floats.
constexpr int kMaxSpan = 64;
struct SpanInfo {
  float scale;
  float sum;      // Of the rounded values, scaled.
  int32_t start;  // What the integer accumulators start from, so that they sum (code - centre) * value.
  // For a uniform format, `scale` is the whole row's, and the span's own is this many times that, in both 16-bit
  // halves.
  int32_t multiple;
};

// A product keeps this many inputs of one panel in the first-level cache while all the rows pass by.
constexpr int kCodeChunk = 512;
constexpr int kFloatChunk = 256;
// Room for a chunk in its unpacked form: floats, or a byte for each code and two floats for each group.
constexpr size_t kProductScratch = kFloatChunk * kPanel * sizeof(float);
static_assert(kProductScratch >= kCodeChunk * kPanel + kCodeChunk / kRun * 2 * kPanel * sizeof(float));

// A page is one head's keys and values for 128 positions. `padded` is the head size rounded up to 32.
//
//   Floats:    keys [128 / 32][dim][32], values [padded / 32][128][32]
//   Codes:     the same panels, with as many steps of depth as fit in each 32-bit word, the earliest in the low bits;
//              and for each group of a head's values, [128] float16 scales and then, unless they are levels, biases
//   Integers:  keys [128 / 32][padded / 4][32][4] plus 128, values [padded / 32][128 / 4][32][4], PageScales
constexpr int kPage = 128;
constexpr int kMaxHeadDim = 576;
struct PageScales {
  float keys[kPage], log2_values[kPage], inverse_values[kPage];
};

// The eight values that stand for a normal variable with the least squared error, after Lloyd and Max.
constexpr float kLevels[8] = {-2.1520f, -1.3440f, -0.7560f, -0.2451f, 0.2451f, 0.7560f, 1.3440f, 2.1520f};

// The keys, or the values, of a page of floats or of codes.
struct Panels {
  Real real;
  int bits, group;
  bool levels;  // The codes pick from kLevels.
  size_t at, panel_bytes, scales_at;
};

struct HeadLayout {
  int dim, padded;
  bool integers;
  Panels keys, values;
  size_t bytes;
};

struct Page {
  const uint8_t* data;
  const uint8_t* next;  // What the caller will read after this page, to be prefetched; or null.
  const HeadLayout* layout;
};

// Queries that read a page together. Each sees its positions from `hidden` up to `visible`, but for those where it has
// a mask and the mask is zero.
struct Queries {
  const float* values;  // [rows][padded], scaled; and for a page of integers, encoded
  int rows;
  int hidden[kRowBlock], visible[kRowBlock];
  const uint8_t* masks[kRowBlock];
  // Added to its scores, unless null.
  const float* biases[kRowBlock] = {};
  // The limit of a soft cap on the scores, or 0.
  float cap = 0;
  // Weights are summed as if the masked positions had no place in the page.
  bool skips_masked = false;
};

// Attention over some pages, not yet normalised, is `padded` weighted values, the largest score, and the sum of the
// weights, in `padded + kPartialExtra` floats.
constexpr int kPartialExtra = 16;

enum class Curve {
  none,
  silu,
  sigmoid,
  // The exact form, with erf, and its approximation.
  gelu,
  gelu_tanh,
  // limit * tanh(x / limit)
  soft_cap,
  // x * sigmoid(slope * x) of an x that is `limit` at most. Its factor is clamped to the same size, and raised by 1.
  clamped_silu,
};

struct Activation {
  Curve curve = Curve::none;
  float limit = 0, slope = 1;
};

// Some tokens of one head under the gated delta rule. Its state is key_dim floats for each value, the values rounded up
// to a multiple of 32, in an order of the kernel's own.
struct DeltaHead {
  int count, key_dim, value_dim;
  const float *queries, *keys, *values;
  size_t stride;       // From one token to the next, in each of those.
  const float* gates;  // For each token, the state's decay and the rate at which it learns.
  const float* before;
  float* after;
  float* out;
  size_t out_stride;
};

struct Kernels {
  const char* name;
  // Whether it makes use of Format::coarse_span.
  bool takes_coarse;

  void (*widen)(Real real, const void* from, size_t count, float* to);
  void (*narrow)(Real real, const float* from, size_t count, void* to);
  // Each times its weight, unless `weights` is null.
  float (*sum_of_squares)(const float* x, const float* weights, int count);
  void (*rms_norm)(const float* x, const float* gain, float eps, int count, float* out);
  void (*layer_norm)(const float* x, const float* gain, const float* shift, float eps, int count, float* out);
  // out = curve(x) * factors, unless those are null. `out` may be `x`.
  void (*activate)(Activation activation, const float* x, const float* factors, int count, float* out);
  // Pairs value i with value i + half, in place.
  void (*rotate)(float* x, const float* cos, const float* sin, int half);
  float (*max)(const float* x, int count);
  // out = exp((x - shift) * scale). Returns the sum.
  float (*exp_sum)(const float* x, float shift, float scale, int count, float* out);

  // Which of the ways to encode its input a matrix takes, and the size of a row in it.
  int (*encoding_of)(Format format);
  size_t (*encoded_bytes)(int depth, Format format);
  // Writes row `row` of a block of `rows`.
  void (*encode)(const float* x, int depth, Format format, int row, int rows, uint8_t* block);
  // out[rows][32], each row on top of `start`[32]. `input` is consecutive encoded blocks.
  void (*multiply)(const Panel& panel, const void* input, int rows, const float* start, float* out, uint8_t* scratch);
  // Adds one row's products with two panels, of floats or affine but not uniform, to out[2][32]. The second lies
  // `apart` bytes from the first.
  void (*multiply_pair)(const Panel& panel, ptrdiff_t apart, const void* input, float* out);
  // Copies the first columns of tile[rows][32] to rows that are `stride` apart, adding a residual unless it is null.
  void (*store_tile)(const float* tile, int rows, int columns, const float* residual, float* out, size_t stride);

  // For a page of floats or codes, and for one of integers.
  void (*attend)(const Queries& queries, const Page& page, float* partials);
  void (*attend_codes)(const Queries& queries, const Page& page, float* partials);
  // These two take heads that are padded with zeros. A query is encoded in place.
  void (*encode_query)(float* query, int padded);
  void (*store_codes)(const float* key, const float* value, int padded, int slot, uint8_t* page);
  void (*merge)(float* total, const float* partial, int padded);
  void (*delta_rule)(const DeltaHead& head);

  // Quantizes one group of a panel, [group][32] floats, to steps of 8-bit codes with 32 scales and 32 biases.
  // `importance` weights the error of each of the group's inputs. If the format is uniform, those 64 are given.
  void (*fit)(const float* weights, const float* importance, Format format, uint32_t* steps, void* scales_and_biases);
  // Cuts `runs` runs of 8-bit codes into planes.
  void (*pack)(const uint32_t* steps, int runs, int bits, uint8_t* planes);
  // The same, from 32 rows of 4-bit codes as MLX stores them, which are `stride` bytes apart.
  void (*pack_nibbles)(const uint8_t* rows, size_t stride, int runs, uint8_t* planes);
  // The weights of one output, as floats.
  void (*gather)(const Panel& panel, int column, float* out);
  // These two read the stretch that starts at input `first`: of blocks, and as [inputs][32] floats of any coding but
  // the affine one.
  void (*unpack_stretch)(const Panel& panel, int first, Stretch& out);
  void (*expand_stretch)(const Panel& panel, int first, float* out);
  // Replaces 256 weights by the nearest values that a ring can hold, and writes that ring. `importance` weights the
  // error of each.
  void (*search_trellis)(float* weights, const float* importance, int bits, uint32_t* ring, float* scratch);
};

// The floats that `search_trellis` needs at 2 bits, where they are the most.
constexpr size_t kSearchScratch = (kRing + 2) << (kStateBits - 2);

extern const Kernels kPortable, kAvx2, kAvx512Bw, kAvx512, kNeon;

}  // namespace mi::cpu
