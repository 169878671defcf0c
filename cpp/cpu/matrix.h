#pragma once

#include <vector>

#include "base/math.h"
#include "cpu/kernels.h"

namespace mi::cpu {

constexpr size_t size_of(Real real) { return real == Real::f32 ? 4 : 2; }

// Null unless the coding is one of blocks.
constexpr const BlockType* block_type(Coding coding) {
  return coding < Coding::affine ? &kBlockTypes[int(coding)] : nullptr;
}

// Whether its scales are bytes in a tensor of their own.
constexpr bool is_microscaled(Coding coding) {
  return coding == Coding::mxfp4 || coding == Coding::nvfp4 || coding == Coding::mxfp8;
}

constexpr bool is_trellis(Coding coding) { return coding == Coding::trellis || coding == Coding::transposed_trellis; }

// For any coding but the affine one. Only a trellis has a choice of `bits`. Its `real` holds the decoded weights.
Format format_of(Coding coding, int bits = 0);

// The rows that are read, encoded and packed together: a panel, or eight that share their rings.
constexpr int band_of(Format format) { return format.coding == Coding::transposed_trellis ? kRing : kPanel; }

// A matrix in the panel layout of cpu/kernels.h. The last panel is padded with zeros.
struct PackedMatrix {
  int outputs, inputs;
  Format format;
  uint8_t* data = nullptr;

  int panels() const { return ceil_div(outputs, kPanel); }
  size_t panel_bytes() const;
  size_t bytes() const { return panels() * panel_bytes(); }
  Panel panel(int index) const { return {data + index * panel_bytes(), inputs, format}; }
};

// Up to a band of consecutive rows of a matrix, laid out as checkpoints hold them:
//
//   Floats, and GGUF's blocks  `weights` alone
//   Affine                     a little-endian stream of codes, and a scale and a bias for each group
//   Microscaled                such a stream, and a byte of scale for each group
//   Trellis                    rings, and a float16 scale for each row
//   The same, transposed       always a whole band: a ring and a float16 scale for each input
struct Rows {
  int count, inputs;
  Format format;
  uint8_t* weights;
  uint8_t* scales = nullptr;
  uint8_t* biases = nullptr;
};

// Bytes in one row of `weights`, of `scales` and of `biases`; and in all three.
size_t weight_row_bytes(int inputs, Format format);
size_t scale_row_bytes(int inputs, Format format);
size_t bias_row_bytes(int inputs, Format format);
size_t row_bytes(int inputs, Format format);

// Room for rows, from the start of `buffer`, which grows to hold them.
Rows rows_in(std::vector<uint8_t>& buffer, int count, int inputs, Format format);
Rows part_of(Rows rows, size_t first, int count);

// Fills the zeroed panels of a band. Rows of floats are quantized if `format` is affine and has bits; otherwise the two
// formats are the same. `importance` is null, or says for each input how much an error in its weights matters.
void pack_panel(const Kernels& kernels, const Rows& rows, Format format, const float* importance, uint8_t* panel);

// The rows as [count][inputs] floats.
void decode_rows(const Kernels& kernels, const Rows& rows, float* out);

// Quantizes a band of floats to the format of `out`: affine, exactly as pack_panel does; mxfp4; or either trellis.
void quantize_rows(const Kernels& kernels, const Rows& floats, const float* importance, const Rows& out);

// The nearest format that MLX multiplies, with any scales in `real`. It holds the same weights, unless the groups are
// of 16 or it stands for a trellis: those are rounded to 8 bits.
Format mlx_format(Format format, Real real);
// `out` is in that format.
void convert_rows(const Kernels& kernels, const Rows& rows, const Rows& out);

}  // namespace mi::cpu
