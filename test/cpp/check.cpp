#include "check.h"

#include <cmath>

#include "cpu/levels.h"

namespace mi::test {

std::string error_of(Code code, const std::function<void()>& body) {
  try {
    body();
  } catch (const Error& error) {
    CHECK(error.code() == code, mi::name_of(error.code()), ": ", error.what());
    return error.what();
  }
  throw std::runtime_error(join("expected ", mi::name_of(code), ", but nothing was thrown"));
}

ops::Backend twin() { return {mx::Device::cpu, {cpu::supported_kernels().front(), 2}, true}; }

std::vector<ops::Backend> kernel_backends(int threads) {
  std::vector<ops::Backend> backends;
  for (const cpu::Kernels* kernels : cpu::supported_kernels())
    backends.push_back({mx::Device::cpu, {kernels, threads}, false});
  return backends;
}

std::vector<ops::Backend> tested_backends() {
  std::vector<ops::Backend> backends = kernel_backends();
  if (!mx::is_available(mx::Device::gpu)) return backends;
  // With or without our kernels, as MLX_INFERENCE_KERNELS was at the start.
  static const ops::Backend gpu = ops::Backend::choose(ops::DeviceChoice::gpu, 2).for_weights(mx::bfloat16);
  backends.push_back(gpu);
  return backends;
}

std::vector<ops::Backend> all_backends() {
  auto backends = tested_backends();
  backends.push_back(twin());
  return backends;
}

std::string name_of(const ops::Backend& backend) {
  return join(backend.device_name(), '/', backend.kernels_name(), '/', backend.dtype);
}

mx::array random_values(std::mt19937& random, mx::Shape shape, float deviation) {
  size_t count = 1;
  for (const int extent : shape) count *= extent;
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  for (float& value : values) value = std::round(float(mx::bfloat16_t(normal(random))) * 0x1p20f) * 0x1p-20f;
  return mx::array(values.begin(), std::move(shape), mx::float32);
}

std::vector<float> floats_of(const mx::array& x) {
  const mx::array rows = mx::contiguous(mx::astype(x, mx::float32));
  mx::eval(rows);
  return {rows.data<float>(), rows.data<float>() + rows.size()};
}

double relative_error(const std::vector<float>& actual, const std::vector<float>& expected) {
  CHECK(actual.size() == expected.size());
  double error = 0, size = 0;
  for (size_t i = 0; i < actual.size(); ++i) {
    error += (actual[i] - expected[i]) * (actual[i] - expected[i]);
    size += expected[i] * expected[i];
  }
  return std::sqrt(error / size);
}

float largest_difference(const std::vector<float>& a, const std::vector<float>& b) {
  CHECK(a.size() == b.size() && !a.empty(), a.size(), " against ", b.size());
  float largest = 0;
  for (size_t i = 0; i < a.size(); ++i) {
    const float difference = std::abs(a[i] - b[i]);
    if (std::isnan(difference)) return INFINITY;
    largest = std::max(largest, difference);
  }
  return largest;
}

}  // namespace mi::test
