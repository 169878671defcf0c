#include <cmath>

#include "matrices.h"

namespace mi::test::quantize_test {

using ops::Real;

double squared_error(const std::vector<float>& a, const std::vector<float>& b, size_t first = 0, size_t stride = 1) {
  double sum = 0;
  for (size_t i = first; i < a.size(); i += stride) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

TEST("quantize: the error is below that of MLX's quantizer, and MLX reads the result") {
  std::mt19937 random(1);
  const mx::array weights = random_values(random, {70, 256}, 0.05f);
  const std::vector<float> exact = floats_of(weights);
  StoredMatrix stored(weights, {0, 0, Real::bf16});
  for (const auto& [bits, group] : {std::pair{2, 32}, {3, 64}, {4, 64}, {5, 128}, {6, 64}, {8, 32}}) {
    const auto stock = weights_of(twin(), StoredMatrix(weights, {bits, group, Real::f16}).load(twin()));
    for (ops::Backend backend : kernel_backends()) {
      const auto ours = weights_of(backend, stored.load(backend, bits, group));
      const double ratio = squared_error(ours, exact) / squared_error(stock, exact);
      CHECK(ratio < (bits == 8 ? 1 : 0.92), name_of(backend), ' ', bits, ": ", ratio);
      backend.plain = true;
      CHECK(largest_difference(weights_of(backend, stored.load(backend, bits, group)), ours) < 1e-7f, bits);
    }
  }
}

TEST("quantize: important inputs get the smaller errors") {
  std::mt19937 random(2);
  const mx::array weights = random_values(random, {256, 64});
  const std::vector<float> exact = floats_of(weights);
  std::vector<float> importance(64, 1);
  importance[9] = 300;
  StoredMatrix stored(weights, {0, 0, Real::f32});
  for (const auto& backend : kernel_backends()) {
    const auto even = weights_of(backend, stored.load(backend, 4, 64));
    const auto weighted = weights_of(backend, stored.load(backend, 4, 64, importance.data()));
    CHECK(squared_error(weighted, exact, 9, 64) < 0.05 * squared_error(even, exact, 9, 64), name_of(backend));
  }
}

TEST("quantize: constant groups are exact, and a NaN is not hidden") {
  std::vector<float> values(3 * 64, 0);
  std::fill_n(values.begin() + 64, 64, -1.5f);
  values[130] = NAN;
  StoredMatrix stored(mx::array(values.begin(), {3, 64}), {0, 0, Real::f32});
  for (const auto& backend : kernel_backends()) {
    for (const int bits : {4, 8}) {
      const auto ours = weights_of(backend, stored.load(backend, bits, 64));
      CHECK(std::equal(ours.begin(), ours.begin() + 128, values.begin()) && std::isnan(ours[130]), name_of(backend));
    }
  }
}

TEST("quantize: half-precision conversions agree with MLX for every value, and between them") {
  twin().activate();
  for (const Real real : {Real::f16, Real::bf16}) {
    const mx::Dtype dtype = ops::dtype_of(real);
    std::vector<uint16_t> halves(65535);
    for (size_t i = 0; i < halves.size(); ++i) halves[i] = uint16_t(i);
    const auto expected = floats_of(mx::view(mx::array(halves.begin(), {65535}, mx::uint16), dtype));
    // Ties, and values just past them.
    std::vector<float> between{65519.0f, 65520.0f, 1e10f, 1e-10f};
    for (size_t i = 0; i + 1 < expected.size(); i += 7) {
      const float tie = expected[i] / 2 + expected[i + 1] / 2;
      if (std::isfinite(tie)) between.insert(between.end(), {tie, std::nextafter(tie, INFINITY)});
    }
    const auto rounded = floats_of(mx::astype(mx::array(between.begin(), {int(between.size())}), dtype));

    for (const auto& backend : kernel_backends()) {
      const cpu::Kernels& kernels = *backend.host.kernels;
      std::vector<float> wide(halves.size());
      kernels.widen(real, halves.data(), halves.size(), wide.data());
      for (size_t i = 0; i < wide.size(); ++i) {
        CHECK(wide[i] == expected[i] || (std::isnan(wide[i]) && std::isnan(expected[i])), kernels.name, ' ', i);
      }
      std::vector<uint16_t> narrow(between.size());
      kernels.narrow(real, between.data(), between.size(), narrow.data());
      wide.resize(narrow.size());
      kernels.widen(real, narrow.data(), narrow.size(), wide.data());
      CHECK(wide == rounded, kernels.name, ' ', dtype);
    }
  }
}

}  // namespace mi::test::quantize_test
