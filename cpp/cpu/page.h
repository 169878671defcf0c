#pragma once

#include "base/math.h"
#include "cpu/kernels.h"

namespace mi::cpu {

enum class PageEncoding { f16, int8 };

// 128 positions of a sequence's cache: for each layer, for each head, a Page.
struct PageShape {
  int layers, heads, dim;
  PageEncoding encoding = PageEncoding::f16;

  int padded() const { return round_up(dim, kPanel); }
  size_t head_bytes() const {
    return encoding == PageEncoding::f16 ? 2 * kPage * (dim + padded()) : 2 * kPage * padded() + sizeof(PageScales);
  }
  size_t offset(int layer, int head) const { return (size_t(layer) * heads + head) * head_bytes(); }
  size_t bytes() const { return offset(layers, 0); }
};

// Writes one position of one head's page. `key` and `value` are padded with zeros.
void write_position(const Kernels& kernels, PageShape shape, const float* key, const float* value, int slot,
                    uint8_t* page);

// One position's key, as `dim` floats.
void read_key(const Kernels& kernels, PageShape shape, const uint8_t* page, int slot, float* key);

}  // namespace mi::cpu
