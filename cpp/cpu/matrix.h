#pragma once

#include "base/math.h"
#include "cpu/kernels.h"

namespace mi::cpu {

constexpr size_t size_of(Real real) { return real == Real::f32 ? 4 : 2; }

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

// Up to 32 consecutive rows of a matrix, laid out as MLX and checkpoints hold them: floats, or a little-endian stream
// of codes with a scale and a bias for each group.
struct Rows {
  int count, inputs;
  Format format;
  uint8_t* weights;
  uint8_t* scales = nullptr;
  uint8_t* biases = nullptr;
};

// Bytes in one row of `weights`, and in one row of `scales` or `biases`.
size_t weight_row_bytes(int inputs, Format format);
size_t scale_row_bytes(int inputs, Format format);

// Fills a zeroed panel. Rows of floats are quantized if `format` has bits; otherwise the two formats are the same.
// `importance` is null, or says for each input how much an error in its weights matters.
void pack_panel(const Kernels& kernels, const Rows& rows, Format format, const float* importance, uint8_t* panel);

// The rows as [count][inputs] floats.
void decode_rows(const Kernels& kernels, const Rows& rows, float* out);

// Quantizes rows of floats exactly as pack_panel does, but into MLX's layout.
void quantize_rows(const Kernels& kernels, const Rows& floats, const float* importance, const Rows& out);

}  // namespace mi::cpu
