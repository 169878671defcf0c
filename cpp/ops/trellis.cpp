#include "ops/trellis.h"

#include <cstring>

namespace mi::ops {
namespace {

using cpu::kRing;

bool is_transposed(cpu::Format format) { return format.coding == cpu::Coding::transposed_trellis; }

mx::array value_of_each_state() {
  std::vector<float> values(1 << cpu::kStateBits);
  for (uint32_t state = 0; state < values.size(); ++state) {
    const uint32_t mixed = state * cpu::kTrellisMultiplier + cpu::kTrellisIncrement;
    const uint32_t sum = (mixed & 255) + (mixed >> 8 & 255) + (mixed >> 16 & 255) + (mixed >> 24);
    values[state] = (float(sum) - cpu::kTrellisMean) / cpu::kTrellisDeviation;
  }
  return mx::array(values.begin(), {int(values.size())});
}

// From [rings, words] to [rings, 256].
mx::array decode_rings(const mx::array& rings, int bits) {
  const auto number = [](int value) { return mx::array(uint32_t(value)); };
  const mx::array at = (number(kRing - 1) - mx::arange(kRing, mx::uint32)) * number(bits);
  const mx::array word = at >> number(5), shift = at & number(31);
  const mx::array low = mx::take(rings, word, 1), high = mx::take(rings, (word + number(1)) % number(8 * bits), 1);
  const mx::array states = (low >> shift) | (high << number(1) << (number(31) - shift));
  return mx::take(value_of_each_state(), states & number((1 << cpu::kStateBits) - 1));
}

}  // namespace

mx::Shape trellis_scales_shape(int outputs, int inputs, cpu::Format format) {
  return is_transposed(format) ? mx::Shape{outputs / kRing, inputs} : mx::Shape{outputs, 1};
}

void store_trellis(const cpu::Rows& rows, int first, uint8_t* codes, uint8_t* scales) {
  const size_t inputs = rows.inputs, row_bytes = cpu::weight_row_bytes(rows.inputs, rows.format);
  codes += first * row_bytes;
  if (!is_transposed(rows.format)) {
    std::memcpy(codes, rows.weights, rows.count * row_bytes);
    std::memcpy(scales + 2 * size_t(first), rows.scales, 2 * rows.count);
    return;
  }
  const size_t words = 8 * rows.format.bits;
  for (size_t word = 0; word < words; ++word) {
    for (size_t input = 0; input < inputs; ++input)
      std::memcpy(codes + 4 * (word * inputs + input), rows.weights + 4 * (input * words + word), 4);
  }
  std::memcpy(scales + 2 * inputs * (first / kRing), rows.scales, 2 * inputs);
}

mx::array decode_trellis(std::span<const mx::array> arrays, cpu::Format format) {
  const int outputs = arrays[0].shape(0), words = 8 * format.bits;
  const mx::array scales = mx::astype(arrays[1], mx::float32);
  if (!is_transposed(format))
    return mx::reshape(decode_rings(mx::reshape(arrays[0], {-1, words}), format.bits), {outputs, -1}) * scales;
  const int bands = outputs / kRing;
  const mx::array rings = mx::flatten(mx::swapaxes(mx::reshape(arrays[0], {bands, words, -1}), 1, 2), 0, 1);
  const mx::array values = mx::unflatten(decode_rings(rings, format.bits), 0, {bands, -1});
  return mx::flatten(mx::swapaxes(values * mx::expand_dims(scales, 2), 1, 2), 0, 1);
}

}  // namespace mi::ops
