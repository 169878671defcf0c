#include "ops/kv_codec.h"

#include <map>

#include "ops/matrix.h"

namespace mi::ops {
namespace {

using cpu::PageEncoding;
constexpr int kLevelBits = 3;

// Row i is where the rotation takes axis i.
mx::array rotation(int dim, mx::Dtype dtype) {
  thread_local std::map<int, std::vector<float>> known;
  std::vector<float>& matrix = known[dim];
  for (size_t i = matrix.size() / dim; i < size_t(dim); ++i) {
    matrix.resize((i + 1) * dim);
    matrix[i * dim + i] = 1;
    cpu::spread(&matrix[i * dim], dim);
  }
  return mx::array(matrix.begin(), {dim, dim}, dtype);
}

mx::array in_groups(const mx::array& x, int size) { return mx::unflatten(x, -1, {-1, size}); }
mx::array ungrouped(const mx::array& x) { return mx::flatten(x, -2, -1); }

// The codes are packed as MLX packs 3 bits, eight to three bytes, so that its dequantize can unpack them.
std::vector<mx::array> encode_levels(const KvShape& shape, const mx::array& values) {
  const mx::array groups =
      in_groups(mx::matmul(mx::astype(values, mx::float32), rotation(shape.dim, mx::float32)), shape.group);
  const mx::array scales = mx::sqrt(mx::mean(mx::square(groups), -1, true));
  float bounds[7];
  for (int i = 0; i < 7; ++i) bounds[i] = (cpu::kLevels[i] + cpu::kLevels[i + 1]) / 2;
  const mx::array above = mx::expand_dims(groups, -1) > mx::expand_dims(scales * mx::array(bounds + 0, {7}), -2);
  const mx::array codes = in_groups(ungrouped(mx::sum(mx::astype(above, mx::uint32), -1)), 8);
  const mx::array triples = mx::sum(mx::left_shift(codes, mx::arange(0.0, 24.0, 3.0, mx::uint32)), -1, true);
  const mx::array bytes = mx::astype(mx::right_shift(triples, mx::array({0u, 8u, 16u})) & mx::array(255u), mx::uint8);
  return {mx::view(ungrouped(bytes), mx::uint32), mx::astype(ungrouped(scales), dtype_of(shape.real))};
}

mx::array decode_levels(const KvShape& shape, const mx::array& packed, const mx::array& scales) {
  const mx::array codes =
      mx::dequantize(packed, mx::ones_like(scales), mx::zeros_like(scales), shape.group, kLevelBits);
  const mx::array levels = mx::take(mx::array(cpu::kLevels + 0, {8}, scales.dtype()), mx::astype(codes, mx::uint8));
  return ungrouped(in_groups(levels, shape.group) * mx::expand_dims(scales, -1));
}

}  // namespace

std::vector<KvPart> parts_of(const KvShape& shape) {
  const mx::Dtype real = dtype_of(shape.real);
  if (!shape.bits) return {{shape.dim, real}, {shape.dim, real}};
  const KvPart codes{shape.dim * shape.bits / 32, mx::uint32}, scales{shape.dim / shape.group, real};
  if (shape.encoding == PageEncoding::affine) return {codes, scales, scales, codes, scales, scales};
  return {codes, scales, scales, {shape.dim * kLevelBits / 32, mx::uint32}, scales};
}

std::vector<mx::array> encode_kv(const KvShape& shape, const mx::array& keys, const mx::array& values) {
  if (!shape.bits) return {keys, values};
  std::vector<mx::array> parts = mx::quantize(keys, shape.group, shape.bits);
  const auto more = shape.encoding == PageEncoding::affine ? mx::quantize(values, shape.group, shape.bits)
                                                           : encode_levels(shape, values);
  parts.insert(parts.end(), more.begin(), more.end());
  return parts;
}

std::pair<mx::array, mx::array> decode_kv(const KvShape& shape, const std::vector<mx::array>& parts) {
  if (!shape.bits) return {parts[0], parts[1]};
  const auto affine = [&](int at) {
    return mx::dequantize(parts[at], parts[at + 1], parts[at + 2], shape.group, shape.bits);
  };
  return {affine(0), shape.encoding == PageEncoding::affine ? affine(3) : decode_levels(shape, parts[3], parts[4])};
}

mx::array finish_values(const KvShape& shape, const mx::array& mixed) {
  if (shape.encoding != PageEncoding::turbo) return mixed;
  return mx::matmul(mixed, mx::transpose(rotation(shape.dim, mixed.dtype())));
}

}  // namespace mi::ops
