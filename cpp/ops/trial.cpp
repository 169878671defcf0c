#include "ops/trial.h"

#include <numeric>

#include "base/error.h"

namespace mi::ops {
namespace {

// Of the largest result: a few roundings, or in float32 the order of a long sum.
float allowed_error(mx::Dtype real) {
  return real == mx::bfloat16 ? 0x1p-6f : real == mx::float16 ? 0x1p-9f : 0x1p-14f;
}

std::vector<std::vector<float>> play(const Backend& backend, mx::Dtype real, const Scene& scene) {
  const mx::StreamContext on_device(backend.device);
  Samples samples(backend, real);
  std::vector<std::vector<float>> results;
  for (const mx::array& result : scene(samples)) {
    mx::array floats = mx::contiguous(mx::astype(result, mx::float32));
    floats.eval();
    results.emplace_back(floats.data<float>(), floats.data<float>() + floats.size());
  }
  return results;
}

std::shared_ptr<const Matrix> matrix_of(const Backend& backend, const cpu::Rows& rows) {
  const auto made = std::make_shared<Matrix>(backend, rows.count, rows.inputs, rows.format);
  made->begin_fill();
  for (int first = 0, band = cpu::band_of(rows.format); first < rows.count; first += band)
    made->fill(first / cpu::kPanel, cpu::part_of(rows, first, std::min(band, rows.count - first)), nullptr);
  made->end_fill();
  return made;
}

}  // namespace

std::vector<float> Samples::draw(size_t count, float deviation) {
  std::vector<float> drawn(count);
  for (float& value : drawn) {
    value = std::uniform_real_distribution<float>(-1.73f, 1.73f)(random_) * deviation;
    if (real_ != mx::float32) value = real_ == mx::float16 ? float(mx::float16_t(value)) : float(mx::bfloat16_t(value));
  }
  return drawn;
}

mx::array Samples::values(mx::Shape shape, float deviation) {
  const auto drawn = draw(std::accumulate(shape.begin(), shape.end(), size_t(1), std::multiplies()), deviation);
  return mx::array(drawn.begin(), std::move(shape), backend.dtype);
}

mx::array Samples::floats(int count) { return mx::array(draw(count, 1).begin(), {count}, mx::float32); }

mx::array Samples::distinct(int rows, int count) {
  std::vector<float> all(size_t(rows) * count);
  for (size_t i = 0; i < all.size(); ++i) all[i] = float(int(i % count) - count / 2) / 16;
  for (auto row = all.begin(); row != all.end(); row += count) std::shuffle(row, row + count, random_);
  return mx::array(all.begin(), {rows, count}, backend.dtype);
}

std::shared_ptr<const Matrix> Samples::matrix(int outputs, int inputs, Format format) {
  if (cpu::is_trellis(format.coding)) return trellis(outputs, inputs, format);
  format.real = *real_of(real_);
  std::vector<uint8_t> buffer;
  const cpu::Rows rows = cpu::rows_in(buffer, outputs, inputs, format);
  const size_t count = size_t(outputs) * inputs, groups = format.bits ? count / format.group : 0;
  const float size = 1 / std::sqrt(float(inputs));
  const auto store = [&](const std::vector<float>& floats, uint8_t* to) {
    const mx::array typed(floats.begin(), {int(floats.size())}, real_);
    std::memcpy(to, typed.data<void>(), typed.nbytes());
  };
  // The mask keeps 8-bit floats under 2, and so finite.
  const int mask = format.coding == Coding::mxfp8 ? 0xbf : 0xff;
  std::generate_n(rows.weights, count * format.bits / 8, [&] { return random_() & mask; });
  if (!format.bits) {
    store(draw(count, size), rows.weights);
  } else if (format.coding == Coding::affine) {
    store(draw(groups, size / float(1 << format.bits)), rows.scales);
    store(draw(groups, size / 2), rows.biases);
  } else {
    const int least = format.coding == Coding::nvfp4 ? 7 : format.coding == Coding::mxfp4 ? 119 : 122;
    std::generate_n(rows.scales, groups, [&] { return least + random_() % 3; });
  }
  return matrix_of(backend, rows);
}

std::shared_ptr<const Matrix> Samples::trellis(int outputs, int inputs, Format format) {
  if (format.coding == Coding::transposed_trellis) outputs = round_up(outputs, cpu::kRing);
  std::vector<uint8_t> buffer;
  const cpu::Rows rows = cpu::rows_in(buffer, outputs, inputs, format);
  std::generate(rows.weights, rows.scales, [&] { return uint8_t(random_()); });
  const std::vector scales = draw((rows.biases - rows.scales) / 2, 1 / std::sqrt(float(inputs)));
  backend.host.kernels->narrow(Real::f16, scales.data(), scales.size(), rows.scales);
  if (backend.shaders) return matrix_of(backend, rows);
  std::vector<float> floats(size_t(outputs) * inputs);
  for (int first = 0, band = cpu::band_of(format); first < outputs; first += band) {
    cpu::decode_rows(*backend.host.kernels, cpu::part_of(rows, first, std::min(band, outputs - first)),
                     &floats[size_t(first) * inputs]);
  }
  return matrix_of(backend, {outputs, inputs, {.real = Real::f32}, reinterpret_cast<uint8_t*>(floats.data())});
}

Linear Samples::linear(int outputs, int inputs, Format format, bool biased) {
  const auto weight = matrix(outputs, inputs, format);
  return {weight, biased ? std::optional(values({weight->outputs()})) : std::nullopt};
}

std::string fault_of(const Backend& backend, mx::Dtype real, mx::Dtype coarsest, const Scene& scene) {
  Backend ours = backend;
  ours.dtype = real;
  try {
    const size_t launches = ours.shaders->launches();
    const auto actual = play(ours, real, scene), expected = play({mx::Device::cpu, backend.host, true}, real, scene);
    if (ours.shaders->launches() == launches) return "it did not run.";
    for (size_t i = 0; i < expected.size(); ++i) {
      float largest = 0;
      for (const float value : expected[i]) largest = std::max(largest, std::abs(value));
      for (size_t at = 0; at < expected[i].size(); ++at) {
        if (std::abs(actual[i].at(at) - expected[i][at]) <= allowed_error(coarsest) * largest) continue;
        return join("value ", at, " of result ", i, " is ", actual[i][at], " and should be ", expected[i][at], '.');
      }
    }
    return "";
  } catch (const std::exception& error) {
    drain(backend);
    return std::string(error.what()).substr(0, 2000);
  }
}

}  // namespace mi::ops
