#pragma once

#include "base/math.h"
#include "cpu/kernels.h"

namespace mi::cpu {

enum class PageEncoding {
  floats,
  // MLX's affine codes, in groups along a head.
  affine,
  // Affine keys. Values are rotated, so that they look normal, and rounded to the nearest of kLevels.
  turbo,
  // One scale for each head, and products in integers: several times faster for many queries, and coarser.
  integer,
};

// 128 positions of a sequence's cache, in some layers that are alike: for each layer, for each head, a Page.
struct PageShape {
  int layers, heads, dim;
  PageEncoding encoding = PageEncoding::floats;
  // Of the floats, or of the scales.
  Real real = Real::f16;
  // Of affine codes. The group divides `dim`.
  int bits = 0, group = 0;
  // A token sees this many, itself included; or all, if it is 0.
  int window = 0;
  // It stays floats whatever the encoding of the rest.
  bool exact = false;

  int padded() const { return round_up(dim, kPanel); }
  // The earliest position that a token sees.
  int oldest_seen(int position) const { return window && position >= window ? position - window + 1 : 0; }
  HeadLayout layout() const;
  size_t bytes() const { return size_t(layers) * heads * layout().bytes; }
  bool operator==(const PageShape&) const = default;
};

// Writes one position of one head's page. `key` and `value` are padded with zeros, and `value` may be changed.
void write_position(const Kernels& kernels, const HeadLayout& layout, const float* key, float* value, int slot,
                    uint8_t* page);

// One position's key, as `dim` floats, from a page of floats or of integers.
void read_key(const Kernels& kernels, const HeadLayout& layout, const uint8_t* page, int slot, float* key);

// The rotation of turbo values, and its inverse: fixed changes of sign, and then a Hadamard transform.
void spread(float* x, int dim);
void unspread(float* x, int dim);

}  // namespace mi::cpu
