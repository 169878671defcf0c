#pragma once

// The cache's encodings in stock MLX. Every array is [1, heads, positions, width].

#include "base/mlx.h"
#include "cpu/page.h"

namespace mi::ops {

using KvShape = cpu::PageShape;

struct KvPart {
  int width;
  mx::Dtype dtype;
};

// The arrays that hold one layer.
std::vector<KvPart> parts_of(const KvShape& shape);
std::vector<mx::array> encode_kv(const KvShape& shape, const mx::array& keys, const mx::array& values);
// Turbo values are still rotated: pass a weighted sum of them to `finish_values`.
std::pair<mx::array, mx::array> decode_kv(const KvShape& shape, const std::vector<mx::array>& parts);
mx::array finish_values(const KvShape& shape, const mx::array& mixed);

}  // namespace mi::ops
